package btl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/btl/internal/idle"
	"github.com/gobtl/gobtl/btl/internal/roster"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/control"
	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

// Open joins the job of the launcher that started this process, and returns the
// Comm of all its ranks. With no launcher the job has one rank. ctx bounds only
// the joining, which fails with ErrPeerLost if a rank ends first. The caller
// must Close the Comm; Run does both.
func Open(ctx context.Context, opts ...Option) (*Comm, error) {
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	e := &engine{exchange: o.exchange}
	if err := e.join(ctx, &o); err != nil {
		_ = e.closeDevices()
		if e.network != nil {
			_ = e.network.Close()
		}
		if e.exchange != nil {
			_ = e.exchange.Close()
		}
		if _, absent := errors.AsType[*control.AbsenceError](err); absent {
			err = fmt.Errorf("%w: %w", ErrPeerLost, err)
		}
		return nil, fmt.Errorf("gobtl: start: %w", reach.NameLimit(err))
	}
	e.start()
	return e.world, nil
}

// join reads the settings, finds the other ranks, and opens the devices.
func (e *engine) join(ctx context.Context, o *options) error {
	db, err := params.Load(o.overrides...)
	if err != nil {
		return err
	}
	e.settings = db.Job().Settings
	networks, err := devices.Networks(db)
	if err != nil {
		return err
	}
	limit := e.settings.StartupTimeout
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not all ranks joined within %v; see startup_timeout: %w", limit, context.DeadlineExceeded))
	defer cancel()
	if e.exchange == nil {
		if e.exchange, err = launch.Detect(ctx); err != nil {
			return err
		}
	}
	if e.rank, e.size = e.exchange.Rank(), e.exchange.Size(); e.rank < 0 || e.rank >= e.size {
		return fmt.Errorf("the exchange gives rank %d of %d", e.rank, e.size)
	}
	e.log = o.log(e.settings.Log).With().Int("rank", e.rank).Logger()
	ports := e.settings.TCPPortRange
	if e.network, err = control.Join(ctx, e.exchange, control.Options{Networks: networks, LowPort: ports.Low, HighPort: ports.High, Log: e.log}); err != nil {
		return err
	}
	if err := e.openDevices(db); err != nil {
		return err
	}
	var descriptors []int
	for _, d := range e.devices {
		descriptors = append(descriptors, d.Descriptor())
	}
	e.sleeper, err = idle.NewSleeper(descriptors)
	return err
}

func (e *engine) openDevices(db *params.Database) error {
	local := e.network.Local()
	placement := devices.Placement{OneHost: len(local) == e.size, LocalIndex: slices.Index(local, e.rank)}
	log := e.log
	if placement.LocalIndex > 0 {
		log = zerolog.Nop() // the host's lowest rank speaks for the others
	}
	for _, warning := range db.Warnings() {
		log.Warn().Msg(warning)
	}
	selection, err := devices.Select(db, placement)
	if err != nil {
		return err
	}
	var unusable []error
	for _, skipped := range selection.Skipped {
		log.Info().Msgf("not using %s: %s", skipped.Port, skipped.Unusable)
		if !skipped.Settings.IgnoreDevice {
			unusable = append(unusable, fmt.Errorf("%s: %s", skipped.Port, skipped.Unusable))
		}
	}
	for _, choice := range selection.Choices {
		peers := e.size - 1
		if choice.HostOnly {
			peers = len(local) - 1
		}
		d, err := openDevice(choice, peers, e.log)
		if err != nil && choice.Required || reach.OutOfDescriptors(err) {
			return fmt.Errorf("open %s: %w", choice.Port, err)
		} else if err != nil {
			report := log.Info
			if choice.HostOnly {
				report = e.log.Warn // nothing else says why this rank is slow to reach
			}
			report().Err(err).Msgf("not using %s", choice.Port)
			unusable = append(unusable, fmt.Errorf("%s: %w", choice.Port, err))
			continue
		}
		if choice.Model {
			log.Warn().Msgf("%s is a model of an adapter, not an adapter", d.name)
		}
		if !choice.Settings.Matched {
			log.Warn().Msg(db.UnknownAdapter(choice.Port))
		}
		e.devices = append(e.devices, d)
	}
	if len(e.devices) == 0 {
		return fmt.Errorf("no device can be opened: %w", errors.Join(unusable...))
	}
	remote := slices.IndexFunc(e.devices, func(d *device) bool { return !d.choice.HostOnly })
	if !placement.OneHost && remote >= 0 && placement.LocalIndex == 0 {
		e.warnOfFallback(e.devices[remote], errors.Join(unusable...))
	}
	return nil
}

// start sets a joined engine running.
func (e *engine) start() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.posted.Init()
	e.unexpected.Init()
	e.peers = make([]*peer, e.size)
	e.abandoned, e.allocated = map[wire.Context]*Comm{}, map[uintptr]*verbs.Region{}
	e.selfLoan, e.pool = e.firstLoan(), e.settings.UnexpectedLimit-e.size*e.firstLoan()
	e.world = e.newComm(e.rank, e.size, e.newContext(), nil)
	e.spinner = idle.NewSpinner(e.settings.SpinTime)
	e.ctx, e.stop = context.WithCancel(context.Background())
	e.roster = roster.Start(e.network, e.rank, e.size, roster.Events{Departed: e.onDeparture, Severed: e.onSevered, Alone: e.onAlone})
	e.sleeper.SetAlarm(time.Now().Add(tick))
	e.tasks.Go(e.background)
	e.tasks.Go(e.acceptAll)
}

// An Option changes how a rank joins its job.
type Option func(*options)

type options struct {
	overrides []params.Override
	exchange  launch.Exchange
	logger    *zerolog.Logger
}

// WithSetting sets a key, as GOBTL_<KEY> would, over the environment and all
// files. gobtl params keys lists them.
func WithSetting(key, value string) Option {
	return func(o *options) { o.overrides = append(o.overrides, params.Override{Key: key, Value: value}) }
}

// WithLogger sends the log there, at that logger's level, in place of standard error.
func WithLogger(logger zerolog.Logger) Option {
	return func(o *options) { o.logger = &logger }
}

// An Exchange takes the place of a launcher: it tells a rank its number and the
// job's size, and carries a few small values between ranks. Those include the
// job's secret, so only the job may be able to read them. Its methods are:
//
//	Rank() int
//	Size() int
//	Publish(ctx, key string, value []byte) error        // under this rank and key, once each
//	Barrier(ctx) error                                  // until every rank has called it as often
//	Lookup(ctx, rank int, key string) ([]byte, error)   // what rank published before a Barrier
//	Close() error                                       // waits for nobody, and may interrupt a Lookup
type Exchange = launch.Exchange

// WithExchange joins the job through x, for schedulers that offer neither PMI
// nor PMIx. x is closed with the Comm, or when joining fails.
func WithExchange(x Exchange) Option {
	return func(o *options) { o.exchange = x }
}

func (o *options) log(level zerolog.Level) zerolog.Logger {
	if o.logger != nil {
		return *o.logger
	}
	return zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr, NoColor: true, TimeFormat: "15:04:05 gobtl"}).Level(level).With().Timestamp().Logger()
}
