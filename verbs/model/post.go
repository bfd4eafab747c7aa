package model

import (
	"bytes"
	"hash/maphash"
	"slices"

	"github.com/gobtl/gobtl/verbs"
)

// A request is work that has been accepted. It owns its gather list, and its bytes if inline.
type request struct {
	verbs.Work
	sum uint64 // of its bytes at Post
}

var sumSeed = maphash.MakeSeed()

// checksum covers the caller's bytes that hardware could still be reading.
func checksum(w verbs.Work) (sum uint64) {
	if w.Inline || w.Op == verbs.OpRead {
		return 0
	}
	for _, s := range w.Local {
		sum = 31*sum + maphash.Bytes(sumSeed, s.Bytes)
	}
	return sum
}

func (q *queuePair) Post(batch []verbs.Work) error {
	q.device.enter()
	defer q.device.leave()
	if q.failure != nil {
		return q.failure
	}
	for _, w := range batch {
		if err := q.checkWork(w); err != nil {
			return q.fail(err)
		}
		w.Local = slices.Clone(w.Local)
		if w.Inline {
			for i, s := range w.Local {
				w.Local[i].Bytes = bytes.Clone(s.Bytes)
			}
		}
		q.enqueue(w, q.retired+len(q.requests))
		q.requests = append(q.requests, request{w, checksum(w)})
	}
	q.forward(false)
	return nil
}

const refused = "refused the request"

func (q *queuePair) checkWork(w verbs.Work) error {
	d := q.device
	switch err := w.Check(q.granted.Capacity, d.maxMessage); {
	case !q.connected:
		return d.violation(refused, "a request was posted before Connect")
	case len(q.requests) >= q.granted.SendDepth:
		return d.violation(refused+" with ENOMEM", "the send queue of %d was overrun, counting requests until Poll returns a completion", q.granted.SendDepth)
	case w.ID >= 1<<63:
		return d.violation("mistaken it for a receive", "request id %#x is not below 1<<63", w.ID)
	case w.Op == verbs.OpWriteImm && !d.attrs.Immediate:
		return d.violation(refused, "operation %d is not supported", w.Op)
	case err != nil && w.Len() > d.maxMessage:
		return d.violation("reported a local length error", "%v", err)
	case err != nil:
		return d.violation(refused, "%v", err)
	}
	for _, s := range w.Local {
		if w.Inline || len(s.Bytes) == 0 {
			continue
		}
		r, err := d.regionOf(s)
		if err != nil {
			return err
		}
		if w.Op == verbs.OpRead && r.use != verbs.Target {
			return d.violation(protectionError, "a read goes into memory registered as a Source")
		}
	}
	return nil
}

// uses reports whether a request that has not completed names key.
func (q *queuePair) uses(key verbs.Key) bool {
	return slices.ContainsFunc(q.requests, func(r request) bool {
		return !r.Inline && slices.ContainsFunc(r.Local, func(s verbs.Segment) bool { return s.Key == key && len(s.Bytes) > 0 })
	})
}

func (q *queuePair) PostRecv(batch []verbs.Receive) error {
	d := q.device
	d.enter()
	defer d.leave()
	if q.failure != nil {
		return q.failure
	}
	if err := d.checkReceives(batch, q.receives, q.granted.RecvDepth); err != nil {
		return q.fail(err)
	}
	if err := q.wire.PostRecv(batch); err != nil {
		return q.fail(d.errorf("%w", err))
	}
	q.receives += len(batch)
	return nil
}

// checkReceives checks a batch for a queue of depth that already holds some.
func (d *device) checkReceives(batch []verbs.Receive, holds, depth int) error {
	if holds+len(batch) > depth {
		return d.violation(refused+", or overrun its completion queue",
			"the receive queue of %d was overrun, counting receives until Poll returns them", depth)
	}
	for _, receive := range batch {
		if len(receive.Buffer.Bytes) == 0 {
			continue
		}
		r, err := d.regionOf(receive.Buffer)
		if err != nil {
			return err
		}
		if !r.allocated {
			return d.violation("taken it, but other devices would not", "a receive buffer is not from Alloc")
		}
	}
	return nil
}
