package shm

import (
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// A postedReceive is this end's own record of an offer, which the peer cannot change.
type postedReceive struct {
	id     verbs.WorkID
	length uint32
}

func (q *queuePair) PostRecv(batch []verbs.Receive) error {
	if q.closed.Load() {
		return errors.New("shm: post receives: the queue pair is closed")
	}
	if waiting := int(q.posted - q.reaped); waiting+len(batch) > q.granted.RecvDepth {
		return fmt.Errorf("shm: post %d receives: the queue holds %d and has %d already", len(batch), q.granted.RecvDepth, waiting)
	}
	for i := range batch {
		buf := batch[i].Buffer.Bytes
		at, shared := q.device.arena.locate(buf)
		if !shared && len(buf) > 0 {
			return errors.New("shm: post a receive: its buffer is not from this device's Alloc")
		}
		entry, length := q.posted&q.mask, uint32(min(len(buf), maxMessage))
		q.receives[entry] = postedReceive{batch[i].ID, length}
		mem.Publish(&q.offers[entry].offset, at.Addr)
		mem.Publish(&q.offers[entry].stamp, uint64(newStamp(q.posted, offered, length)))
		q.posted++
	}
	if q.failure != nil {
		q.device.announce(q)
	}
	return nil
}

// ready reports whether reap may have anything to return.
func (q *queuePair) ready() bool {
	return q.hasLocal || stamp(q.nextArrival.Load()).is(q.reaped)
}

// reap moves completions into out: of work first, then of receives.
func (q *queuePair) reap(out []verbs.Completion) int {
	n := q.finished.pop(out)
	for ; n < len(out) && q.reaped != q.posted; n++ {
		arrival := stamp(q.nextArrival.Load())
		// Once Close has begun, the block may hold anything.
		if q.failure == nil && !arrival.is(q.reaped) || q.closed.Load() {
			break
		}
		mem.ShowOrder()
		out[n] = q.completeReceive(arrival)
		q.reaped++
		q.nextArrival = &q.arrivals[q.reaped&q.mask]
	}
	q.hasLocal = q.finished.len() > 0 || q.failure != nil && q.reaped != q.posted
	return n
}

func (q *queuePair) completeReceive(arrival stamp) verbs.Completion {
	receive := q.receives[q.reaped&q.mask]
	done := verbs.Completion{ID: receive.id, QP: q.tag, Op: verbs.OpRecv}
	switch kind, value := arrival.kind(), arrival.value(); {
	case q.failure != nil:
		done.Err = q.failure
	case kind == sent && value <= receive.length:
		done.Bytes = int(value)
	case kind == written:
		done.Op, done.Imm = verbs.OpRecvImm, value
	case kind == sent, kind == oversized:
		done.Err = fmt.Errorf("shm: local length error: the peer sent %d bytes to a receive of %d", value, receive.length)
		q.fail(done.Err)
	default:
		done.Err = fmt.Errorf("shm: the peer wrote a malformed completion, %#x", uint64(arrival))
		q.fail(done.Err)
	}
	return done
}

// A completionQueue holds the completions of posted work until Poll.
type completionQueue struct {
	entries    []verbs.Completion // a power of two
	head, tail int
}

func (c *completionQueue) len() int { return c.tail - c.head }

func (c *completionQueue) push(done verbs.Completion) {
	c.entries[c.tail&(len(c.entries)-1)] = done
	c.tail++
}

func (c *completionQueue) pop(out []verbs.Completion) int {
	n := min(len(out), c.len())
	for i := range n {
		out[i] = c.entries[(c.head+i)&(len(c.entries)-1)]
	}
	c.head += n
	return n
}
