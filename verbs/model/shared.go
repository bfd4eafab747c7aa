package model

import (
	"errors"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// The wire has no shared queues. So a queue pair that uses one receives into an
// inbox of its own, and Poll moves each message on once the shared queue has a
// buffer. While the inbox is full the sender retries.
//
// An inbox starts with a word that counts the receives posted to it so far. Its
// owner raises that after posting, and the peer reads it before sending.
const (
	inboxHead  = mem.CacheLine
	inboxSlots = 8
	inboxSlot  = 1 << 20 // the longest send to a shared queue; untouched pages cost nothing
)

type sharedQueue struct {
	device   *device
	depth    int
	receives []verbs.Receive
}

func (d *device) NewSharedQueue(depth int) (verbs.SharedQueue, error) {
	switch {
	case d.sharedDepth == 0:
		return nil, d.errorf("shared receive queues: %w", errors.ErrUnsupported)
	case depth < 1 || depth > d.sharedDepth:
		return nil, d.errorf("create a shared queue of %d receives: %w", depth, verbs.ErrResources)
	}
	return &sharedQueue{device: d, depth: depth}, nil
}

func (s *sharedQueue) Depth() int { return s.depth }

func (s *sharedQueue) PostRecv(batch []verbs.Receive) error {
	d := s.device
	d.enter()
	defer d.leave()
	if err := d.checkReceives(batch, len(s.receives), s.depth); err != nil {
		return err
	}
	if len(s.receives) == 0 && len(d.busy) > 0 {
		d.ring() // a message may be waiting for these
	}
	s.receives = append(s.receives, batch...)
	return nil
}

func (s *sharedQueue) Close() error {
	d := s.device
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.qps {
		if q.inbox != nil && q.inbox.queue == s {
			return d.violation("refused with EBUSY", "a shared queue was closed before a queue pair that uses it")
		}
	}
	s.depth, s.receives = 0, nil
	return nil
}

type inbox struct {
	*verbs.Region
	queue *sharedQueue
	wire  verbs.Receiver
}

func (d *device) newInbox(shared verbs.SharedQueue, wire verbs.Receiver) (*inbox, error) {
	queue, ok := shared.(*sharedQueue)
	if !ok || queue.device != d || queue.depth == 0 {
		return nil, d.violation(refused, "the shared queue is closed, or another device's")
	}
	memory, err := d.wire.Alloc(inboxHead + inboxSlots*inboxSlot)
	if err != nil {
		return nil, d.errorf("%w", err)
	}
	in := &inbox{memory, queue, wire}
	for slot := range verbs.WorkID(inboxSlots) {
		if err := in.post(slot); err != nil {
			return nil, errors.Join(d.errorf("%w", err), memory.Close())
		}
	}
	return in, nil
}

func (in *inbox) slot(id verbs.WorkID) verbs.Segment {
	return in.Segment(inboxHead+int(id)*inboxSlot, inboxSlot)
}

func (in *inbox) post(id verbs.WorkID) error {
	if err := in.wire.PostRecv([]verbs.Receive{{ID: id, Buffer: in.slot(id)}}); err != nil {
		return err
	}
	mem.Word(in.Bytes, 0).Add(1)
	return nil
}

// admits reports whether op can go to the peer now, and if so counts the receive that it takes.
func (p *peer) admits(op verbs.Op) bool {
	if p.inbox == nil || op != verbs.OpSend && op != verbs.OpWriteImm {
		return true
	}
	if p.taken >= mem.Word(p.inbox, 0).Load() {
		return false
	}
	p.taken++
	return true
}

// handOver turns an arrival in the inbox into one in the shared queue. It
// returns false while that is empty.
func (q *queuePair) handOver(c *verbs.Completion) bool {
	d, queue := q.device, q.inbox.queue
	if c.Err != nil || q.failure != nil {
		c.ID, c.Op = 0, verbs.OpEvent // the caller's receives are not involved
		return true
	}
	if len(queue.receives) == 0 {
		return false
	}
	slot, receive := c.ID, queue.receives[0]
	c.ID, queue.receives = receive.ID, queue.receives[1:]

	var err error
	switch room := len(receive.Buffer.Bytes); {
	case c.Bytes > room:
		err = d.violation("reported a local length error", "the peer sent %d bytes to a receive of %d", c.Bytes, room)
	case c.Bytes > 0:
		_, err = d.regionOf(receive.Buffer)
	}
	if err == nil {
		copy(receive.Buffer.Bytes, q.inbox.slot(slot).Bytes[:c.Bytes])
		err = q.inbox.post(slot)
	}
	if err != nil {
		c.Err = q.fail(err)
	}
	return true
}
