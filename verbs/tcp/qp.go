package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
)

const noSocket = -1

// A qpNumber names a queue pair to the peers that dial its device.
type qpNumber uint32

type qp struct {
	dev     *device
	number  qpNumber
	tag     verbs.QPTag
	granted verbs.Granted
	meeting meeting

	// The device's mutex guards the rest.
	fd   int
	peer string // its address, for errors
	err  error  // why nothing more completes: a failure, or net.ErrClosed

	out       output
	requests  store.Queue[request] // signalled requests and reads that have not completed
	reads     store.Queue[[]byte]  // where the unanswered reads' bytes go
	answered  int                  // reads that are answered and still in requests
	blocked   bool                 // the socket has refused some of out
	listed    bool                 // in the device's list of unsent output
	sendErr   error                // why the socket takes no more
	postRound uint64               // the device's round at the last Post
	sentAt    time.Duration        // when the last system call returned

	in       input
	receives store.Queue[verbs.Receive]
	replies  store.Queue[uint64] // where the latest replies to the peer's reads end in the output

	warmth
}

// A request waits to complete.
type request struct {
	id     verbs.WorkID
	op     verbs.Op
	signal bool
	end    uint64 // where its frame ends in the output
}

func (d *device) NewQP(config verbs.QPConfig) (verbs.QP, error) {
	asked := config.Capacity
	switch {
	case config.Shared != nil:
		return nil, fmt.Errorf("tcp: queue pair with a shared receive queue: %w", errors.ErrUnsupported)
	case min(asked.SendDepth, asked.RecvDepth, asked.Gather, asked.Inline) < 0:
		return nil, fmt.Errorf("tcp: queue pair of %+v: a size is negative", asked)
	case asked.SendDepth > limits.SendDepth || asked.RecvDepth > limits.RecvDepth || asked.Gather > limits.Gather || asked.Inline > limits.Inline:
		return nil, fmt.Errorf("tcp: queue pair of %+v: %w (the limits are %+v)", asked, verbs.ErrResources, limits)
	}
	q := &qp{dev: d, tag: config.Tag, granted: verbs.Granted{Capacity: asked, MTU: config.MTU}, fd: noSocket}
	q.meeting = meeting{initiator: config.Initiator, token: reach.NewSecret(), offers: make(chan net.Conn)}
	q.meeting.open, q.meeting.end = context.WithCancel(context.Background())

	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil, fmt.Errorf("tcp: new queue pair: %w", net.ErrClosed)
	}
	d.lastQP++
	q.number = d.lastQP
	d.qps[q.number] = q
	return q, nil
}

func (q *qp) Granted() verbs.Granted { return q.granted }

func (q *qp) PostRecv(batch []verbs.Receive) error {
	d := q.dev
	d.mu.Lock()
	defer d.mu.Unlock()
	if q.receives.Len()+len(batch) > q.granted.RecvDepth {
		return fmt.Errorf("tcp: post %d receives: the queue has %d of at most %d", len(batch), q.receives.Len(), q.granted.RecvDepth)
	}
	for _, r := range batch {
		q.receives.Push(r)
	}
	if q.err != nil {
		q.failPending()
	}
	return nil
}

// completeSent reports the requests that are done, in the order posted.
func (q *qp) completeSent() {
	for q.requests.Len() > 0 && q.requests.At(0).end <= q.out.sent {
		if q.requests.At(0).op == verbs.OpRead {
			if q.answered == 0 {
				return
			}
			q.answered--
		}
		if r := q.requests.Pop(); r.signal {
			q.dev.complete(verbs.Completion{ID: r.id, QP: q.tag, Op: r.op})
		}
	}
}

// fail ends the connection, so that the peer fails too, and reports why.
func (q *qp) fail(cause error) {
	if q.err != nil {
		return
	}
	q.err = fmt.Errorf("tcp: connection to %s: %w", q.peer, cause)
	q.dev.complete(verbs.Completion{QP: q.tag, Op: verbs.OpEvent, Err: q.err})
	q.failPending()
	q.retire()
	_ = unix.Shutdown(q.fd, unix.SHUT_RDWR) // fails only if the connection has ended already
}

func (q *qp) failPending() {
	for q.requests.Len() > 0 {
		r := q.requests.Pop()
		q.dev.complete(verbs.Completion{ID: r.id, QP: q.tag, Op: r.op, Err: q.err})
	}
	for q.receives.Len() > 0 {
		q.dev.complete(verbs.Completion{ID: q.receives.Pop().ID, QP: q.tag, Op: verbs.OpRecv, Err: q.err})
	}
}

// retire takes the queue pair off the data path, and lets go of the caller's memory.
func (q *qp) retire() {
	q.dev.forget(q)
	q.out, q.in, q.reads = output{}, input{}, store.Queue[[]byte]{}
}

func (q *qp) Close() error {
	q.meeting.end()
	d := q.dev
	d.mu.Lock()
	q.flush()
	fd, healthy := q.fd, q.err == nil
	q.retire()
	q.fd, q.err = noSocket, net.ErrClosed
	delete(d.qps, q.number)
	d.mu.Unlock()

	if fd == noSocket {
		return nil
	}
	var err error
	if healthy {
		err = reach.Linger(fd)
	}
	return errors.Join(err, unix.Close(fd))
}
