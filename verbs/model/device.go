// Package model has strict stand-ins for particular RDMA adapters, for tests.
//
// A model has an adapter's ids, limits and habits, and moves data over package
// shm, so it works between the processes of one host. It delays completions by
// a seeded number of polls. Whatever hardware would punish, even by luck alone,
// fails the queue pair with an error that says what hardware would have done.
//
// A model shows that code keeps to the rules. It says nothing about speed, and
// it is not the adapter.
package model

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/internal/bell"
	"github.com/gobtl/gobtl/verbs/shm"
)

type device struct {
	profile
	attrs  verbs.Attributes
	wire   verbs.Device  // the shm device underneath
	starts *verbs.Region // see startOf; nil unless the model scatters
	bell   *bell.Bell    // watches the wire
	armed  bool
	close  func() error

	callers    atomic.Int32 // in the data path
	overlapped atomic.Bool  // there were two, and Poll has yet to say so

	// mu guards the rest, all queue pairs and shared queues, and the wire's data path.
	mu       sync.Mutex
	delays   *rand.Rand
	refusals *rand.Rand
	regions  map[verbs.Key]*region // by local key
	locked   int                   // bytes
	qps      map[verbs.QPTag]*queuePair
	lastTag  verbs.QPTag  // tags on the wire are never reused
	busy     []*queuePair // those with something to forward or deliver
	polls    uint64
	timer    *time.Timer // see forwardLater
}

// Open returns a new device of the model that port names. Of config it reads
// Seed, and what shm.Open does.
func Open(port verbs.Port, config verbs.Config) (verbs.Device, error) {
	i := slices.IndexFunc(profiles, func(p profile) bool { return p.port().Device == port.Device })
	if i < 0 {
		ports, _ := Ports()
		return nil, fmt.Errorf("model: open %q: the models are %v", port.Device, ports)
	}
	p := profiles[i]
	d := &device{
		profile: p,
		attrs: verbs.Attributes{
			Port: p.port(), Fabric: "model of " + string(p.port().Transport), Limits: p.advertised,
			SharedDepth: p.sharedDepth, MaxMessage: p.maxMessage, Lockable: p.lockable, Immediate: !p.iWARP, Pins: true,
		},
		delays:   rand.New(rand.NewPCG(config.Seed, 1)),
		refusals: rand.New(rand.NewPCG(config.Seed, 2)),
		regions:  map[verbs.Key]*region{},
		qps:      map[verbs.QPTag]*queuePair{},
	}
	d.close = sync.OnceValue(d.release)
	if err := d.open(config); err != nil {
		return nil, errors.Join(d.errorf("open: %w", err), d.Close())
	}
	return d, nil
}

func (d *device) open(config verbs.Config) error {
	ports, err := shm.Ports()
	if err != nil {
		return err
	}
	if d.wire, err = shm.Open(ports[0], config); err != nil {
		return err
	}
	if d.bell, err = bell.New(d.wire.Descriptor()); err != nil {
		return err
	}
	if d.scatters {
		d.starts, err = d.wire.Alloc(startsSize)
	}
	return err
}

func (d *device) Attributes() verbs.Attributes { return d.attrs }

func (d *device) Close() error { return d.close() }

func (d *device) release() error {
	d.mu.Lock()
	qps := slices.Collect(maps.Values(d.qps))
	d.busy = nil // so that the timer is not set again
	if d.timer != nil {
		d.timer.Stop()
	}
	d.mu.Unlock()

	var errs []error
	for _, q := range qps {
		errs = append(errs, q.Close())
	}
	if d.starts != nil {
		errs = append(errs, d.starts.Close())
	}
	if d.bell != nil {
		errs = append(errs, d.bell.Close())
	}
	if d.wire != nil {
		errs = append(errs, d.wire.Close())
	}
	return errors.Join(errs...)
}

// errorf starts an error with the model's name.
func (d *device) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", d.attrs.Port, fmt.Errorf(format, args...))
}

// violation describes a broken rule, and how an adapter would have answered it.
func (d *device) violation(answer, format string, args ...any) error {
	return d.errorf("%s; hardware would have %s", fmt.Sprintf(format, args...), answer)
}

// enter begins a call of the data path, and leave ends it.
func (d *device) enter() {
	if d.callers.Add(1) > 1 {
		d.overlapped.Store(true)
	}
	d.mu.Lock()
}

func (d *device) leave() {
	if d.overlapped.Load() {
		d.ring()
	}
	d.callers.Add(-1)
	d.mu.Unlock()
}
