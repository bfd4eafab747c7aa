package shm

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gobtl/gobtl/verbs"
)

type queuePair struct {
	// What an idle Poll reads comes first, to share a cache line.
	nextArrival *atomic.Uint64 // the entry of arrivals that reaped selects
	reaped      uint32         // receives completed
	hasLocal    bool           // there may be finished work, or receives to flush
	isRecent    bool
	lastActive  uint64

	posted   uint32 // receives posted
	receives []postedReceive
	finished completionQueue
	failure  error          // what later requests complete with, once one has failed
	tail     [tailSize]byte // the end of the write being posted

	device  *device
	tag     verbs.QPTag
	granted verbs.Granted
	token   uint64
	pages   extent
	block
	peer *peer // nil until Connect

	setUp  sync.Mutex // keeps Connect and Close apart
	closed atomic.Bool
}

var _ verbs.Direct = (*queuePair)(nil)

var errNotConnected = errors.New("shm: the queue pair is not connected")

func (d *device) NewQP(config verbs.QPConfig) (verbs.QP, error) {
	if config.Shared != nil {
		return nil, errNoSharedQueues
	}
	if err := checkCapacity(config.Capacity, d.Attributes().Limits); err != nil {
		return nil, fmt.Errorf("shm: create a queue pair with %+v: %w", config.Capacity, err)
	}
	pages, err := d.arena.alloc(blockSize(config.RecvDepth))
	if err != nil {
		return nil, fmt.Errorf("shm: create a queue pair: %w", err)
	}
	q := &queuePair{
		receives: make([]postedReceive, ringSize(config.RecvDepth)),
		finished: completionQueue{entries: make([]verbs.Completion, ringSize(config.SendDepth))},
		device:   d,
		tag:      config.Tag,
		granted:  verbs.Granted{Capacity: config.Capacity, MTU: config.MTU, Ordered: true},
		token:    newToken(),
		pages:    pages,
		block:    viewBlock(d.arena.bytes(pages), config.RecvDepth),
	}
	q.nextArrival = &q.arrivals[0]
	q.gate.owner.Store(q.token)
	q.gate.open.Store(q.token)
	d.add(q)
	return q, nil
}

func checkCapacity(asked, limits verbs.Capacity) error {
	if min(asked.SendDepth, asked.RecvDepth, asked.Gather, asked.Inline) < 0 {
		return errors.New("a size is negative")
	}
	if asked.SendDepth > limits.SendDepth || asked.RecvDepth > limits.RecvDepth || asked.Gather > limits.Gather || asked.Inline > limits.Inline {
		return fmt.Errorf("%w: the limits are %+v", verbs.ErrResources, limits)
	}
	return nil
}

func (q *queuePair) Granted() verbs.Granted { return q.granted }

func (q *queuePair) Address() verbs.Address {
	d := q.device
	own := address{Version: layoutVersion, RecvDepth: uint32(q.granted.RecvDepth), Block: uint64(q.pages.start), Token: q.token}
	if d.noSingleCopy == nil {
		own.IdentityAddress = d.identityAddress()
	}
	encoded, _ := binary.Append(nil, binary.LittleEndian, own) // fails only for a type of no fixed size
	return verbs.Address{Bytes: encoded, Files: []*os.File{d.arena.file, d.bell.writeEnd}}
}

// Connect needs nothing from the peer but its address, so it never waits.
func (q *queuePair) Connect(ctx context.Context, to verbs.Address) error {
	q.setUp.Lock()
	defer q.setUp.Unlock()
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("shm: connect: %w", ctx.Err())
	case q.closed.Load():
		return errors.New("shm: connect: the queue pair is closed")
	case q.peer != nil:
		return errors.New("shm: connect: the queue pair is connected already")
	}
	peer, err := openPeer(q.device, to)
	if err != nil {
		return fmt.Errorf("shm: connect: %w", err)
	}
	q.peer = peer
	return nil
}

// Close waits for a copy that the peer has begun, even if the peer is stopped in it.
func (q *queuePair) Close() error {
	q.setUp.Lock()
	defer q.setUp.Unlock()
	if q.closed.Swap(true) {
		return nil
	}
	q.device.remove(q)
	q.shutGate()
	var err error
	if q.peer != nil {
		q.peer.awaitCopies()
		err = q.peer.close()
		q.peer = nil
	}
	q.gate.owner.Store(0)
	q.device.arena.recycle(q.pages)
	return err
}

// shutGate keeps the peer from starting any more copies. It compares first
// because Poll may call it after Close has given the block to someone else.
func (q *queuePair) shutGate() { q.gate.open.CompareAndSwap(q.token, 0) }

// beginCopy reports whether the peer's memory may be touched until endCopy,
// which follows in either case.
func (q *queuePair) beginCopy() bool {
	q.gate.copying.Add(1)
	return q.peer.isOpen()
}

// endCopy is also a full fence.
func (q *queuePair) endCopy() { q.gate.copying.Add(-1) }

// fence keeps earlier stores before later ones.
func (q *queuePair) fence() { q.gate.copying.Add(0) }

// fail makes every later request fail, as an adapter's error state does.
func (q *queuePair) fail(cause error) {
	if q.failure == nil {
		q.failure = fmt.Errorf("flushed, since an earlier request failed: %w", cause)
		q.hasLocal = true
		q.shutGate()
	}
}
