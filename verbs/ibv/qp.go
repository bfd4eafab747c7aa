package ibv

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

// How long Close waits to hear that a queue pair has let go of its shared
// queue. Some drivers, such as Soft-RoCE in Linux 6.1, flush at once and never say so.
const (
	letGoLimit       = 200 * time.Millisecond
	silentLetGoLimit = 5 * time.Millisecond
)

type qp struct {
	dev    *device
	handle *sys.QP
	number uint32
	tag    verbs.QPTag
	cq     *completionQueue
	shared *sharedQueue // or nil
	peer   locator
	route  route
	self   address
	mtu    uint32 // as a code

	lastReceive <-chan struct{} // closed by letGo
	letGo       func()          // says that it will take no more from the shared queue

	life    context.Context // ends when Close starts
	endLife context.CancelFunc

	joining sync.Mutex // held by Connect and Close, and taken before the device's locks
	tried   bool       // Connect has been called
	manager *manager   // nil without librdmacm

	// The device's mu guards the rest.
	granted   verbs.Granted
	signalled store.Queue[verbs.Op] // until they complete, since a completion does not tell the two kinds of write apart
	noPosts   error                 // why Post fails; nil while connected
	closed    bool
	failure   error // the first real one
	flushed   error // for flushes, until their cause is known
}

var errNotConnected = errors.New("the queue pair is not connected")

func (d *device) NewQP(config verbs.QPConfig) (verbs.QP, error) {
	q := &qp{dev: d, tag: config.Tag, noPosts: errNotConnected}
	if err := q.plan(config); err != nil {
		return nil, d.wrap("create a queue pair", err)
	}
	lastReceive := make(chan struct{})
	q.lastReceive, q.letGo = lastReceive, sync.OnceFunc(func() { close(lastReceive) })
	q.life, q.endLife = context.WithCancel(context.Background())
	if err := q.create(config.Capacity); err != nil {
		return nil, d.wrap("create a queue pair", err)
	}
	if err := q.prepare(config.Initiator); err != nil {
		return nil, d.wrap("prepare a queue pair", errors.Join(err, q.Close()))
	}
	return q, nil
}

// plan checks config, and settles how the queue pair will reach its peer.
func (q *qp) plan(config verbs.QPConfig) (err error) {
	d := q.dev
	if config.Shared != nil {
		if q.shared, _ = config.Shared.(*sharedQueue); q.shared == nil || q.shared.dev != d {
			return errors.New("the shared queue is another device's")
		}
	}
	if q.mtu, err = mtuCode(config.MTU); err != nil {
		return err
	}
	if config.MTU > d.attrs.Port.ActiveMTU {
		return fmt.Errorf("an MTU of %d is above the port's %d", config.MTU, d.attrs.Port.ActiveMTU)
	}
	if q.peer, err = decode[locator](config.Peer, "locator"); err != nil {
		return err
	}
	q.route, err = chooseRoute(d.self, q.peer, config.Initiator, kernelSource)
	return err
}

// create makes the queue pair, and takes room for it in a completion queue.
func (q *qp) create(size verbs.Capacity) error {
	d := q.dev
	if q.shared != nil {
		size.RecvDepth = 0
	}
	switch {
	case size.SendDepth < 1, size.RecvDepth < 0, size.Gather < 1, size.Inline < 0:
		return fmt.Errorf("its size is %+v; send depth and gather start at 1, and the others at 0", size)
	case size.Gather > sys.MaxGather, size.Inline > sys.MaxInline:
		return fmt.Errorf("%w: the most is %d gather entries and %d inline bytes", verbs.ErrResources, sys.MaxGather, sys.MaxInline)
	}
	d.setup.Lock()
	defer d.setup.Unlock()
	if err := d.usable(); err != nil {
		return err
	}
	init := sys.QPInitAttr{QpType: sys.TypeRC, Cap: sys.QPCap{SendWr: uint32(size.SendDepth), SendSge: uint32(size.Gather), InlineData: uint32(size.Inline)}}
	switch {
	case q.shared == nil:
		init.Cap.RecvWr, init.Cap.RecvSge = uint32(max(size.RecvDepth, 1)), 1 // erdma refuses a depth of 0
	case q.shared.closed:
		return fmt.Errorf("its shared queue: %w", os.ErrClosed)
	default:
		init.Srq = q.shared.handle
	}
	var err error
	if q.cq, err = d.reserve(size.SendDepth+size.RecvDepth, q.shared); err != nil {
		return err
	}
	init.SendCq, init.RecvCq = q.cq.handle, q.cq.handle
	if q.handle, err = d.pd.NewQP(&init); err != nil {
		return errors.Join(queueRefusal(err), d.release(q.cq, size.SendDepth+size.RecvDepth, q.shared))
	}

	// Depth beyond what was asked counts only as far as the completion queue has room for it.
	widen := func(asked int, granted uint32) int {
		extra := min(int(granted)-asked, q.cq.free)
		q.cq.free -= extra
		return asked + extra
	}
	q.granted.Capacity = verbs.Capacity{
		SendDepth: widen(size.SendDepth, init.Cap.SendWr),
		Gather:    min(int(init.Cap.SendSge), sys.MaxGather),
		Inline:    min(int(init.Cap.InlineData), sys.MaxInline),
	}
	if q.shared == nil {
		q.granted.RecvDepth = widen(size.RecvDepth, init.Cap.RecvWr)
	}
	q.number = q.handle.Number()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.qps[q.number] = q
	return nil
}

// prepare lets the queue pair take receives, and gives it an address.
func (q *qp) prepare(initiator bool) (err error) {
	q.joining.Lock()
	defer q.joining.Unlock()
	if q.life.Err() != nil {
		return os.ErrClosed // with its device
	}
	d := q.dev
	attr := sys.QPAttr{QpState: sys.StateInit, QpAccessFlags: targetAccess, PortNum: uint8(d.attrs.Port.Number), PkeyIndex: d.pkeyIndex}
	mask := sys.SetState | sys.SetAccess | sys.SetPort
	if d.self.Fabric != iWARP {
		mask |= sys.SetPKeyIndex
	}
	if err := q.handle.Modify(&attr, mask); err != nil {
		return err
	}
	// A random first packet number keeps out packets meant for an earlier holder of the number.
	q.self = address{QP: q.number, PSN: rand.Uint32N(1 << 24), IP: q.route.source.Addr}
	if q.route.managed {
		q.manager, err = newManager(q, initiator)
	}
	return err
}

func (q *qp) Granted() verbs.Granted {
	q.dev.mu.Lock()
	defer q.dev.mu.Unlock()
	return q.granted
}

func (q *qp) Close() error {
	d := q.dev
	q.endLife()
	q.joining.Lock()
	defer q.joining.Unlock()
	d.mu.Lock()
	wasClosed := q.closed
	q.closed, q.noPosts = true, os.ErrClosed
	d.mu.Unlock()
	if wasClosed {
		return nil
	}
	if q.tried {
		q.flush()
	}
	return d.wrap("close a queue pair", errors.Join(q.manager.close(), q.destroy()))
}

// flush stops the queue pair, and saves its completions from drivers that
// discard them with it. Among them may be the buffers of a shared queue.
func (q *qp) flush() {
	d := q.dev
	// This fails only if the connection or the adapter is gone, which stops the queue pair too.
	err := q.handle.Modify(&sys.QPAttr{QpState: sys.StateError}, sys.SetState)
	if err == nil && q.shared != nil {
		limit := letGoLimit
		if d.silentDriver.Load() {
			limit = silentLetGoLimit
		}
		select {
		case <-q.lastReceive:
			d.silentDriver.Store(false)
		case <-time.After(limit):
			d.silentDriver.Store(true)
		}
	}
	d.drain(q.cq)
}

func (q *qp) destroy() error {
	d := q.dev
	d.setup.Lock() // so that no new queue pair has this number before it is forgotten
	defer d.setup.Unlock()
	err := q.handle.Close()
	d.drain(q.cq) // other drivers leave completions behind, in room that is about to be given away
	d.mu.Lock()
	delete(d.qps, q.number)
	d.recent = nil
	d.mu.Unlock()
	return errors.Join(err, d.release(q.cq, q.granted.SendDepth+q.granted.RecvDepth, q.shared))
}
