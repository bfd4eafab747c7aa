package ibv

import (
	"fmt"
	"slices"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

func (d *device) Poll(out []verbs.Completion) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := take(&d.backlog, out)
	for range d.cqs {
		if n == len(out) {
			return n
		}
		if d.turn++; d.turn >= len(d.cqs) {
			d.turn = 0
		}
		n += d.reap(d.cqs[d.turn], out[n:])
	}
	return n + take(&d.events, out[n:]) // last, so that what arrived before a failure is delivered
}

// take moves the first completions of a list into out.
func take(list *[]verbs.Completion, out []verbs.Completion) int {
	if len(*list) == 0 {
		return 0
	}
	n := copy(out, *list)
	if *list = (*list)[n:]; len(*list) == 0 {
		*list = nil
	}
	return n
}

// reap polls cq until it is empty or out is full. The caller holds mu.
func (d *device) reap(cq *completionQueue, out []verbs.Completion) (n int) {
	for n < len(out) && !cq.broken {
		batch, emptied, err := d.caller.Poll(cq.handle, len(out)-n)
		if err != nil {
			cq.broken = true
			d.fail(fmt.Errorf("%w: %s", err, driverFault))
		}
		for i := range batch {
			q := d.queuePair(batch[i].QpNum)
			if q == nil {
				continue // it is closed, and nobody waits for its requests
			}
			done := &out[n]
			n++
			batch[i].Decode(done)
			done.QP = q.tag
			if batch[i].Status != sys.StatusSuccess {
				done.Err = q.explain(batch[i:])
			} else if done.Op == verbs.OpSend && q.signalled.Len() > 0 {
				done.Op = q.signalled.Pop()
			}
		}
		if emptied {
			break
		}
	}
	return n
}

func (d *device) queuePair(number uint32) *qp {
	if d.recent == nil || d.recent.number != number {
		d.recent = d.qps[number]
	}
	return d.recent
}

// drain moves what waits in cq to the backlog.
func (d *device) drain(cq *completionQueue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var batch [64]verbs.Completion
	// This ends: while mu is held, nothing is posted.
	for n := d.reap(cq, batch[:]); n > 0; n = d.reap(cq, batch[:]) {
		d.backlog = append(d.backlog, batch[:n]...)
		d.bell.Ring()
	}
}

func (d *device) Arm() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.bell.Silence(); err != nil {
		return d.wrap("ask for notification", err)
	}
	for range d.cqs { // each has at most one notification waiting
		handle := d.caller.Notified(d.channel)
		if handle == nil {
			break
		}
		if i := slices.IndexFunc(d.cqs, func(c *completionQueue) bool { return c.handle == handle }); i >= 0 {
			d.cqs[i].armed = false
		}
	}
	for _, cq := range d.cqs {
		if err := d.arm(cq); err != nil {
			return d.wrap("ask for notification", err)
		}
	}
	return nil
}

// arm makes sure that cq will notify, or has. The caller holds mu.
func (d *device) arm(cq *completionQueue) error {
	if cq.armed {
		return nil
	}
	err := d.caller.Notify(cq.handle)
	cq.armed = err == nil
	return err
}
