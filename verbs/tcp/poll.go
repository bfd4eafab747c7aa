package tcp

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/internal/bell"
)

// A busy socket is hot: it leaves the epoll set, and Poll reads it directly.
// That saves a system call on each message, and the sender a wake-up.
const (
	maxHot    = 2
	warmAfter = 8    // events since the last Arm that make a socket hot
	coolAfter = 8192 // rounds without one that cool it
	coldTurn  = 4    // while some are hot, one round in so many looks at the rest
)

// A poller finds the sockets that have something to do.
type poller struct {
	bell    *bell.Bell // watches the cold sockets, and is rung for completions that no socket shows
	armed   bool
	armings uint64
	sockets map[int32]*qp // by descriptor
	hot     []*qp
	nextHot int
	events  [64]unix.EpollEvent
}

// warmth is what the poller knows of a queue pair.
type warmth struct {
	interest  uint32 // its events in the epoll set; 0 while it is not there
	hot       bool
	hits      int    // events since the arming below
	arming    uint64 // the poller's count of them
	busyRound uint64
}

func (p *poller) openPoller() (err error) {
	p.sockets = map[int32]*qp{}
	p.bell, err = bell.New()
	return err
}

func (p *poller) setInterest(q *qp, events uint32) error {
	op := unix.EPOLL_CTL_MOD
	switch {
	case events == q.interest:
		return nil
	case events == 0:
		op = unix.EPOLL_CTL_DEL
	case q.interest == 0:
		op = unix.EPOLL_CTL_ADD
	}
	q.interest = events
	return p.bell.Control(op, q.fd, events)
}

func (p *poller) remember(q *qp) error {
	err := p.setInterest(q, unix.EPOLLIN)
	if err == nil {
		p.sockets[int32(q.fd)] = q
	}
	return err
}

func (p *poller) forget(q *qp) {
	_ = p.setInterest(q, 0) // fails only if the socket is not in the set
	delete(p.sockets, int32(q.fd))
	p.hot = slices.DeleteFunc(p.hot, func(other *qp) bool { return other == q })
}

// watch brings the epoll set into line with what q waits for.
func (p *poller) watch(q *qp) {
	var events uint32
	switch {
	case q.hot || q.err != nil || q.fd == noSocket:
	case q.blocked:
		events = unix.EPOLLIN | unix.EPOLLOUT
	default:
		events = unix.EPOLLIN
	}
	if err := p.setInterest(q, events); err != nil {
		q.fail(err)
	}
}

func (d *device) complete(c verbs.Completion) {
	d.completions.Push(c)
	if d.armed {
		d.bell.Ring()
	}
}

func (d *device) Poll(out []verbs.Completion) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.round++
	if len(d.unsent) > 0 {
		d.flushBursts()
	}
	if d.completions.Len() == 0 && len(d.sockets) > 0 {
		// What this turns up is returned at once, and needs no bell.
		armed := d.armed
		d.armed = false
		d.look(!armed)
		d.armed = armed
	}
	n := min(len(out), d.completions.Len())
	for i := range n {
		out[i] = d.completions.Pop()
	}
	return n
}

// look gives a turn to one hot socket, or to all the cold ones that are ready.
func (d *device) look(mayWarm bool) {
	if len(d.hot) > 0 && (len(d.hot) == len(d.sockets) || d.round%coldTurn != 0) {
		if d.nextHot++; d.nextHot >= len(d.hot) {
			d.nextHot = 0
		}
		if q := d.hot[d.nextHot]; q.serve(true, true) {
			q.busyRound = d.round
		} else if d.round-q.busyRound > coolAfter && q.err == nil {
			d.cool(d.nextHot)
		}
		return
	}
	for _, event := range ready(d.bell.Descriptor(), d.events[:]) {
		q := d.sockets[event.Fd]
		if q != nil && q.serve(event.Events&^unix.EPOLLOUT != 0, event.Events&unix.EPOLLOUT != 0) && mayWarm {
			d.warm(q)
		}
	}
}

// serve reads and writes what it can, and reports whether any bytes moved.
func (q *qp) serve(readable, writable bool) bool {
	sent := q.out.sent
	received := readable && q.receive()
	if q.out.unsent() > 0 && (writable || !q.blocked) {
		if q.flush(); q.out.unsent() > 0 {
			q.dev.flushSoon(q)
		}
	}
	return q.err == nil && (received || q.out.sent != sent)
}

func (d *device) warm(q *qp) {
	if q.arming != d.armings {
		q.arming, q.hits = d.armings, 0
	}
	if q.hits++; q.hits >= warmAfter && len(d.hot) < maxHot {
		q.hot, q.busyRound = true, d.round
		d.hot = append(d.hot, q)
		d.watch(q)
	}
}

func (p *poller) cool(i int) {
	q := p.hot[i]
	p.hot = slices.Delete(p.hot, i, i+1)
	q.hot, q.hits = false, 0
	p.watch(q)
}

func (d *device) Arm() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.bell.Silence(); err != nil {
		return fmt.Errorf("tcp: arm: %w", err)
	}
	d.armed = true
	d.armings++
	for len(d.hot) > 0 {
		d.cool(0)
	}
	d.flushBursts()
	return nil
}

func (d *device) Disarm() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.armed = false
}

func (d *device) Descriptor() int { return d.bell.Descriptor() }
