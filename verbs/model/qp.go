package model

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/gobtl/gobtl/verbs"
)

type queuePair struct {
	device    *device
	tag       verbs.QPTag
	wireTag   verbs.QPTag
	wire      verbs.QP
	initiator bool
	inbox     *inbox // nil with a receive queue of its own
	close     func() error

	// The device's mu guards the rest.
	granted   verbs.Granted
	peer      peer
	connected bool
	isBusy    bool
	broken    bool  // an error is on its way to the caller
	failure   error // the rule that was broken, if any

	// Requests are numbered from 0, and that is their ID on the wire.
	requests []request // those that hold a place in the send queue
	retired  int       // the number of requests[0]
	finished int       // requests that the wire is done with
	backlog  []piece   // not yet on the wire
	receives int       // that hold a place in the receive queue

	sent, arrived lane
}

// A peer is what one end knows of the other.
type peer struct {
	starts []byte // see startOf; nil unless it scatters
	inbox  []byte // the head of its inbox; nil unless it has a shared queue
	taken  uint64 // receives that this end has used there
}

// A greeting goes before the wire's address, in little-endian order.
type greeting struct {
	MTU                         uint32
	Initiator, Scatters, Shared bool
	Starts, Inbox               verbs.Remote
}

func (d *device) NewQP(config verbs.QPConfig) (verbs.QP, error) {
	size, err := d.grant(config)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lastTag++
	q := &queuePair{
		device: d, tag: config.Tag, wireTag: d.lastTag, initiator: config.Initiator,
		granted: verbs.Granted{Capacity: size, MTU: config.MTU},
	}
	q.close = sync.OnceValue(q.release)

	size.SendDepth *= mostPieces
	if config.Shared != nil {
		size.RecvDepth = inboxSlots
	}
	q.wire, err = d.wire.NewQP(verbs.QPConfig{Capacity: size, Tag: q.wireTag, MTU: config.MTU, Peer: config.Peer, Initiator: config.Initiator})
	if err != nil {
		return nil, d.errorf("%w", err)
	}
	if config.Shared != nil {
		if q.inbox, err = d.newInbox(config.Shared, q.wire); err != nil {
			return nil, errors.Join(err, q.wire.Close())
		}
	}
	d.qps[q.wireTag] = q
	return q, nil
}

// grant returns the size that the adapter would give.
func (d *device) grant(config verbs.QPConfig) (verbs.Capacity, error) {
	size, most := config.Capacity, d.takes
	if config.Shared != nil {
		size.RecvDepth = 0
	}
	switch {
	case config.MTU > d.mtu || !slices.Contains([]int{256, 512, 1024, 2048, 4096}, config.MTU):
		return size, d.violation("refused it, or dropped every full packet", "a path MTU of %d was asked of a port that runs at %d", config.MTU, d.mtu)
	case size.SendDepth > most.SendDepth, size.RecvDepth > most.RecvDepth, size.Gather > most.Gather, size.Inline > most.Inline,
		min(size.SendDepth, size.RecvDepth, size.Gather, size.Inline) < 0:
		// Like a driver, it does not say which was at fault.
		return size, d.errorf("create a queue pair with %+v: %w", size, verbs.ErrResources)
	}
	if d.inline != nil {
		size.Inline = d.inline(size.Inline)
	}
	return size, nil
}

func (q *queuePair) Granted() verbs.Granted {
	q.device.mu.Lock()
	defer q.device.mu.Unlock()
	return q.granted
}

func (q *queuePair) Address() verbs.Address {
	own := greeting{MTU: uint32(q.Granted().MTU), Initiator: q.initiator}
	if starts := q.device.starts; starts != nil {
		own.Scatters, own.Starts = true, starts.Start
	}
	if q.inbox != nil {
		own.Shared, own.Inbox = true, q.inbox.Start
	}
	address := q.wire.Address()
	encoded, _ := binary.Append(nil, binary.LittleEndian, own) // fails only for a type of no fixed size
	address.Bytes = append(encoded, address.Bytes...)
	return address
}

func (q *queuePair) Connect(ctx context.Context, address verbs.Address) error {
	d := q.device
	var theirs greeting
	n, err := binary.Decode(address.Bytes, binary.LittleEndian, &theirs)
	switch mtu := q.Granted().MTU; {
	case err != nil:
		return d.errorf("connect: the peer's address is not a model's: %w", err)
	case int(theirs.MTU) != mtu:
		return d.violation("connected, and failed on the first message above the smaller", "the path MTU is %d here and %d at the peer", mtu, theirs.MTU)
	case theirs.Initiator == q.initiator:
		return d.violation("hung in librdmacm", "Initiator is %t at both ends", q.initiator)
	}
	address.Bytes = address.Bytes[n:]
	p, err := q.join(ctx, address, theirs)
	if err != nil {
		return d.errorf("%w", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	q.peer, q.connected, q.granted.Ordered = p, true, d.ordered
	return nil
}

func (q *queuePair) join(ctx context.Context, address verbs.Address, theirs greeting) (p peer, err error) {
	err = q.wire.Connect(ctx, address)
	if err == nil && theirs.Scatters {
		p.starts, err = q.wire.(verbs.Direct).Map(theirs.Starts, startsSize)
	}
	if err == nil && theirs.Shared {
		p.inbox, err = q.wire.(verbs.Direct).Map(theirs.Inbox, inboxHead)
	}
	return p, err
}

func (q *queuePair) Close() error { return q.close() }

func (q *queuePair) release() error {
	d := q.device
	d.mu.Lock()
	delete(d.qps, q.wireTag)
	d.busy = slices.DeleteFunc(d.busy, func(other *queuePair) bool { return other == q })
	q.failure = d.violation("used freed memory in libibverbs", "the queue pair was used after Close")
	d.mu.Unlock()

	err := q.wire.Close()
	if q.inbox != nil {
		err = errors.Join(err, q.inbox.Close())
	}
	return err
}

// fail puts q in the error state for breaking a rule, and returns cause. The
// wire copies during Post, so every buffer is free at once.
func (q *queuePair) fail(cause error) error {
	if q.failure != nil {
		return cause
	}
	q.failure, q.broken, q.backlog = cause, true, nil
	q.hold(&q.sent, verbs.Completion{Op: verbs.OpEvent, Err: cause})
	for q.finished < q.retired+len(q.requests) {
		q.finish(q.finished, cause)
	}
	q.device.ring()
	return cause
}
