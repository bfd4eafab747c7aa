// Package pairjob runs short jobs of two ranks, each with its own settings,
// inside one launched job.
package pairjob

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

// tagOrders carries Send and Receive. The tags above it belong to pairs.
const tagOrders = 0

// A Control is a rank of the launched job. It uses only shm and tcp, so that it
// outlives the failure of any adapter.
type Control struct {
	Rank, Size int
	Database   *params.Database // as the user's own jobs would load it

	comm     *btl.Comm
	log      zerolog.Logger
	networks []string // the terms of GOBTL_DEVICES that choose among IP networks
}

// Join calls fn as a rank of the launched job, in the way of [btl.Run].
// Each distinct log message of this job and its pairs goes to log once.
func Join(ctx context.Context, log io.Writer, fn func(context.Context, *Control) error, opts ...btl.Option) error {
	db, err := params.Load()
	if err != nil {
		return err
	}
	networks, err := devices.Networks(db)
	if err != nil {
		return err
	}
	c := &Control{Database: db, log: logOnce(log, db.Job().Log)}
	for _, network := range networks {
		if name, excluded := strings.CutPrefix(network, "^"); excluded {
			c.networks = append(c.networks, "^tcp:"+name)
		} else {
			c.networks = append(c.networks, "tcp:"+name)
		}
	}
	return btl.Run(ctx, func(ctx context.Context, comm *btl.Comm) error {
		c.comm, c.Rank, c.Size = comm, comm.Rank(), comm.Size()
		return fn(ctx, c)
	}, slices.Concat(c.options(), []btl.Option{c.Only("shm", "tcp"), btl.WithSetting("ignore_device", "off")}, opts)...)
}

func (c *Control) options() []btl.Option {
	return []btl.Option{btl.WithLogger(c.log), btl.WithSetting("stats", "off")}
}

func logOnce(out io.Writer, level zerolog.Level) zerolog.Logger {
	var said sync.Map
	console := zerolog.ConsoleWriter{Out: zerolog.SyncWriter(out), NoColor: true, PartsExclude: []string{zerolog.TimestampFieldName}}
	return zerolog.New(console).Level(level).Hook(zerolog.HookFunc(func(e *zerolog.Event, level zerolog.Level, message string) {
		if _, again := said.LoadOrStore(message, true); again && level >= zerolog.WarnLevel {
			e.Discard()
		}
	}))
}

// Only confines a job to the named devices, and keeps the user's choice of IP
// networks. Naming a network also admits tcp, so check the job's route.
func (c *Control) Only(names ...string) btl.Option {
	if slices.ContainsFunc(c.networks, func(term string) bool { return term[0] != '^' }) {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "tcp" })
	}
	return btl.WithSetting("devices", strings.Join(slices.Concat(names, c.networks), ","))
}

// Name selects just this port, where a device's name would select all of its ports.
func Name(port verbs.Port) string {
	if !verbs.IsAdapter(port.VendorID) || verbs.IsModel(port.Device) {
		return port.Device
	}
	return fmt.Sprintf("%s:%d", port.Device, port.Number)
}

// Send sends a value to another rank, as JSON.
func (c *Control) Send[T any](ctx context.Context, to int, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.comm.Send(ctx, to, tagOrders, text)
}

// Receive returns the next value that a rank passed to Send.
func (c *Control) Receive[T any](ctx context.Context, from int) (T, error) {
	return receive[T](ctx, c.comm, from, tagOrders)
}

func receive[T any](ctx context.Context, comm *btl.Comm, from, tag int) (value T, err error) {
	text, _, err := comm.RecvAlloc[byte](ctx, from, tag)
	if err == nil {
		err = json.Unmarshal(text, &value)
	}
	return value, err
}
