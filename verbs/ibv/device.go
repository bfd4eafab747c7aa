package ibv

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
	"github.com/gobtl/gobtl/verbs/internal/bell"
)

const (
	// likelyInline is at least what any known adapter takes.
	likelyInline = 1024

	// safeMessage stands in for a max_msg_sz that says nothing.
	safeMessage = 1 << 30
)

// A device is one open port, with a context and a protection domain of its own.
type device struct {
	adapter
	attrs     verbs.Attributes
	config    verbs.Config
	self      locator
	pkeyIndex uint16
	pd        *sys.PD
	channel   *sys.Channel
	bell      *bell.Bell     // watches the channel, and is rung for what Poll has beside the completion queues
	undo      []func() error // what Close does, last first

	// silentDriver is set once the driver has failed to report that a queue pair let go of a shared queue.
	silentDriver atomic.Bool

	// setup is held while queues and regions are created or destroyed, and is taken before mu.
	setup   sync.RWMutex // regions need only the read lock
	closed  bool
	shared  map[*sharedQueue]struct{}
	regions sync.Map // each open *sys.MR, with the *runtime.Pinner of its bytes

	// mu is the data path's. Set-up holds it only briefly, and never across a slow call.
	mu      sync.Mutex
	caller  *sys.Caller
	cqs     []*completionQueue // changed under both locks
	turn    int                // which of cqs is polled first
	qps     map[uint32]*qp     // by number; changed under both locks
	recent  *qp                // spares most look-ups in qps
	backlog []verbs.Completion // taken from cqs by a closing queue pair
	events  []verbs.Completion // delivered once cqs are empty
	failure error              // what ended the device
}

// Open opens a port that Ports has listed.
func Open(port verbs.Port, config verbs.Config) (verbs.Device, error) {
	d := &device{config: config, shared: map[*sharedQueue]struct{}{}, qps: map[uint32]*qp{}}
	if err := d.open(port); err != nil {
		return nil, fmt.Errorf("ibv: open %s: %w", port, errors.Join(err, d.Close()))
	}
	return d, nil
}

func (d *device) open(port verbs.Port) error {
	if _, err := os.Stat(sysfs + "/" + port.Device); err != nil {
		return fmt.Errorf("no such adapter: %w", err)
	}
	err := sys.WithDevices(func(devices []*sys.Device) (err error) {
		d.adapter, err = openAdapter(devices, port.Device)
		return err
	})
	if err != nil {
		return err
	}
	d.undo = append(d.undo, d.context.Close)
	if err := d.inspect(max(port.Number, 1)); err != nil {
		return err
	}
	if d.pd, err = d.context.NewPD(); err != nil {
		return err
	}
	d.undo = append(d.undo, d.pd.Close)
	if d.caller, err = d.context.NewCaller(); err != nil {
		return err
	}
	d.undo = append(d.undo, d.caller.Close)
	if d.channel, err = d.context.NewChannel(); err != nil {
		return err
	}
	d.undo = append(d.undo, d.channel.Close)
	if err := unix.SetNonblock(d.channel.Descriptor(), true); err != nil {
		return fmt.Errorf("watch the completion channel: %w", err)
	}
	if d.bell, err = bell.New(d.channel.Descriptor()); err != nil {
		return err
	}
	d.undo = append(d.undo, d.bell.Close)
	stopWatching, err := d.watchEvents()
	if err != nil {
		return err
	}
	d.undo = append(d.undo, stopWatching)
	return nil
}

// inspect checks that the port can be used, and fills in what describes it.
func (d *device) inspect(number int) error {
	if number > int(d.limits.PhysPortCnt) {
		return fmt.Errorf("its ports run from 1 to %d", d.limits.PhysPortCnt)
	}
	attr, err := d.context.QueryPort(number)
	if err != nil {
		return err
	}
	port := d.describe(number, attr)
	switch {
	case port.Transport == verbs.TransportOther:
		return errors.New("it has no reliable-connected queue pairs")
	case port.State != verbs.PortActive:
		return fmt.Errorf("its state is %s, not active (check the cable, the interface and the subnet manager)", port.State)
	}
	if err := d.locate(port, attr); err != nil {
		return err
	}
	encoded, err := json.Marshal(d.self)
	if err != nil {
		return err
	}
	depth := int(d.limits.MaxQpWr)
	d.attrs = verbs.Attributes{
		Port:       port,
		Fabric:     string(d.self.Fabric),
		Locator:    encoded,
		Limits:     verbs.Capacity{SendDepth: depth, RecvDepth: depth, Gather: min(int(d.limits.MaxSge), sys.MaxGather), Inline: likelyInline},
		MaxMessage: maxMessage(attr.MaxMsgSz),
		Lockable:   lockable(),
		Immediate:  d.self.Fabric != iWARP,
		Pins:       true,
	}
	// On iWARP a send that finds no receive is not retried: it ends the connection.
	if d.limits.MaxSrq > 0 && d.self.Fabric != iWARP {
		// A completion queue must hold all of a shared queue, and the sends of its users too.
		d.attrs.SharedDepth = int(min(d.limits.MaxSrqWr, d.limits.MaxCqe/2))
	}
	return nil
}

// maxMessage reads max_msg_sz, which some drivers leave 0 and others fill with ones.
func maxMessage(advertised uint32) int {
	if advertised == 0 || advertised > 1<<31 {
		return safeMessage
	}
	return int(advertised)
}

func (d *device) Attributes() verbs.Attributes { return d.attrs }

func (d *device) Descriptor() int { return d.bell.Descriptor() }

// Disarm has nothing to do: a request for notification cannot be taken back.
func (d *device) Disarm() {}

// usable returns why nothing more can be made. The caller holds setup.
func (d *device) usable() error {
	if d.closed {
		return os.ErrClosed
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failure
}

// Close also closes the queues that are left, and revokes the keys of the
// regions. Memory from Alloc stays until its region is closed.
func (d *device) Close() (err error) {
	d.setup.Lock()
	wasClosed := d.closed
	d.closed = true
	qps, shared := slices.Collect(maps.Values(d.qps)), slices.Collect(maps.Keys(d.shared))
	d.setup.Unlock()
	if wasClosed {
		return nil
	}
	for _, q := range qps {
		err = errors.Join(err, q.Close())
	}
	for _, s := range shared {
		err = errors.Join(err, s.Close())
	}
	d.setup.Lock()
	defer d.setup.Unlock()
	for mr := range d.regions.Range {
		err = errors.Join(err, d.deregister(mr.(*sys.MR)))
	}
	for _, undo := range slices.Backward(d.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

// wrap names the operation and this port in an error, and leaves nil alone.
func (d *device) wrap(operation string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ibv: %s on %s: %w", operation, d.attrs.Port, err)
}
