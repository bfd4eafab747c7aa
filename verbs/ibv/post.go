package ibv

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/gobtl/gobtl/verbs"
)

func (q *qp) Post(batch []verbs.Work) error {
	q.dev.mu.Lock()
	defer q.dev.mu.Unlock()
	return q.dev.wrap("post work", q.post(batch))
}

func (q *qp) post(batch []verbs.Work) error {
	if q.noPosts != nil {
		return q.noPosts
	}
	if failure := cmp.Or(q.failure, q.flushed); failure != nil && q.dev.self.Fabric == iWARP {
		return failure // Soft-iWARP would take the requests, and never flush them
	}
	for i := range batch {
		if err := q.check(&batch[i]); err != nil {
			return err
		}
	}
	for i := range batch {
		if batch[i].Signal {
			q.signalled.Push(batch[i].Op)
		}
	}
	if err := q.dev.caller.Send(q.handle, batch); err != nil {
		// Part of the batch may be on its way, so nothing can follow in order.
		q.noPosts = errors.Join(q.failure, fmt.Errorf("%w (the connection is broken, or more than %d requests are outstanding)", err, q.granted.SendDepth))
	}
	return q.noPosts
}

// check refuses work that a driver might cut short or let overrun its queue.
func (q *qp) check(work *verbs.Work) error {
	if work.Op == verbs.OpWriteImm && !q.dev.attrs.Immediate {
		return fmt.Errorf("a write with immediate data: %w", errors.ErrUnsupported)
	}
	return work.Check(q.granted.Capacity, q.dev.attrs.MaxMessage)
}

func (q *qp) PostRecv(batch []verbs.Receive) error {
	d := q.dev
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	switch {
	case q.closed:
		err = os.ErrClosed
	case q.shared != nil:
		err = errors.New("this queue pair takes them from its shared queue")
	default:
		err = d.caller.Receive(q.handle, batch)
	}
	return d.wrap("post receives", err)
}
