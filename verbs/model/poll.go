package model

import (
	"slices"

	"github.com/gobtl/gobtl/verbs"
)

// A lane holds one queue's completions, in order, until each is due. Lanes are
// delayed apart, so a reply may well be seen before its request's completion.
type lane []delayed

type delayed struct {
	verbs.Completion        // in the send lane, ID is the request's number
	due              uint64 // a count of polls
}

// delay returns a number of polls: often none, and now and then many.
func (d *device) delay() uint64 {
	switch luck := d.delays.IntN(16); {
	case luck < 8:
		return 0
	case luck < 15:
		return 1 + d.delays.Uint64N(4)
	default:
		return d.delays.Uint64N(48)
	}
}

// Poll delays nothing while the device is armed, so that a sleeper has seen all there is.
func (d *device) Poll(out []verbs.Completion) int {
	d.enter()
	defer d.leave()
	if len(out) > 0 && d.overlapped.Swap(false) {
		err := d.violation("corrupted its queues", "two calls of the data path overlapped")
		out[0] = verbs.Completion{QP: verbs.EveryQP, Op: verbs.OpEvent, Err: err}
		return 1
	}
	d.polls++
	for _, q := range d.busy {
		q.forward(d.armed)
	}
	for n := d.wire.Poll(out); n > 0; n = d.wire.Poll(out) {
		for _, c := range out[:n] {
			if q := d.qps[c.QP]; q != nil {
				q.accept(c)
			}
		}
	}
	if len(d.busy) == 0 {
		return 0
	}

	n, first := 0, d.delays.IntN(len(d.busy))
	for i := range d.busy {
		q := d.busy[(first+i)%len(d.busy)]
		n += q.deliver(&q.arrived, out[n:], q.completeReceive)
		n += q.deliver(&q.sent, out[n:], q.completeRequest)
	}
	d.busy = slices.DeleteFunc(d.busy, func(q *queuePair) bool {
		q.isBusy = len(q.backlog)+len(q.sent)+len(q.arrived) > 0
		return !q.isBusy
	})
	return n
}

func (q *queuePair) markBusy() {
	if !q.isBusy {
		q.isBusy = true
		q.device.busy = append(q.device.busy, q)
	}
}

func (q *queuePair) hold(l *lane, c verbs.Completion) {
	c.QP = q.tag
	*l = append(*l, delayed{c, q.device.polls + q.device.delay()})
	q.markBusy()
}

// accept takes a completion from the wire, which finds the errors that only the target can.
func (q *queuePair) accept(c verbs.Completion) {
	if c.Err != nil {
		q.broken = true
		c.Err = q.device.errorf("%w; hardware would have failed the connection too", c.Err)
	}
	switch c.Op {
	case verbs.OpRecv, verbs.OpRecvImm:
		q.hold(&q.arrived, c)
	case verbs.OpEvent:
		q.hold(&q.sent, c)
	default:
		q.finish(int(c.ID), c.Err)
	}
}

// finish notes that the wire is done with a request.
func (q *queuePair) finish(number int, err error) {
	if number < q.finished {
		return // it has failed already
	}
	q.finished = number + 1
	if r := q.requests[number-q.retired]; r.Signal || err != nil {
		q.hold(&q.sent, verbs.Completion{ID: verbs.WorkID(number), Op: r.Op, Err: err})
	}
}

// deliver moves what is due from l to out. Each completion passes through
// complete, which finishes it, or returns false if it has to wait.
func (q *queuePair) deliver(l *lane, out []verbs.Completion, complete func(*verbs.Completion) bool) (n int) {
	d := q.device
	for ; n < len(out) && len(*l) > 0 && (d.armed || (*l)[0].due <= d.polls); n++ {
		c := &out[n]
		*c = (*l)[0].Completion
		if !complete(c) {
			break
		}
		*l = (*l)[1:]
		if q.failure != nil {
			c.Err = q.failure
		}
		if c.Err != nil && c.Op == verbs.OpRecvImm {
			c.Op = verbs.OpRecv
		}
	}
	return n
}

// completeRequest frees the places of c's request and of those before it.
func (q *queuePair) completeRequest(c *verbs.Completion) bool {
	if c.Op == verbs.OpEvent {
		return true
	}
	for last := int(c.ID); q.retired <= last; q.retired++ {
		r := q.requests[0]
		if !q.broken && checksum(r.Work) != r.sum {
			_ = q.fail(q.device.violation("sent either the old bytes or the new",
				"the buffer of request %d changed before its completion", r.ID)) // c reports it
		}
		c.ID = r.ID
		q.requests[0] = request{} // lets the buffer be collected
		q.requests = q.requests[1:]
	}
	return true
}

func (q *queuePair) completeReceive(c *verbs.Completion) bool {
	if q.inbox != nil {
		return q.handOver(c)
	}
	q.receives--
	return true
}
