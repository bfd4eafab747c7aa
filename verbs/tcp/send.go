package tcp

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

const (
	// burstBytes ends a burst. A system call costs more than copying even a
	// 64 KiB message, so several of those share one.
	burstBytes = 250 << 10

	// copyBytes is the size below which a copy costs less than an entry in a vector.
	copyBytes = 2 << 10

	// burstGap is the pause after which a message starts a new burst.
	burstGap = 50 * time.Microsecond
)

var kinds = [...]kind{verbs.OpSend: kindSend, verbs.OpWrite: kindWrite, verbs.OpWriteImm: kindWriteImm, verbs.OpRead: kindRead}

func (q *qp) Post(batch []verbs.Work) error {
	d := q.dev
	d.mu.Lock()
	defer d.mu.Unlock()
	if q.fd == noSocket {
		return errors.New("tcp: post to a queue pair that is not connected")
	}
	urgent := q.out.unsent() == 0 && q.startsBurst()
	q.postRound = d.round
	var err error
	for i := range batch {
		if err = q.enqueue(&batch[i], urgent && i == len(batch)-1); err != nil {
			break
		}
	}
	if lent := q.out.loans.Len() > 0; !q.blocked && (urgent || lent || q.out.unsent() >= burstBytes) {
		q.flush()
		if lent {
			q.sentAt = -burstGap // the message that tells of a large write should follow it at once
		}
	}
	if q.completeSent(); q.out.unsent() > 0 {
		d.flushSoon(q)
	}
	return err
}

// startsBurst reports whether a Poll or a pause has come since the last message.
func (q *qp) startsBurst() bool {
	return q.postRound != q.dev.round || q.dev.now()-q.sentAt > burstGap
}

// enqueue adds a request to the output. If it is urgent, a flush follows.
func (q *qp) enqueue(w *verbs.Work, urgent bool) error {
	if err := w.Check(q.granted.Capacity, maxMessage); err != nil {
		return fmt.Errorf("tcp: post: %w", err)
	}
	if w.Op == verbs.OpRead && len(w.Local) == 0 {
		return errors.New("tcp: post: a read takes one segment")
	}
	if q.err != nil {
		q.dev.complete(verbs.Completion{ID: w.ID, QP: q.tag, Op: w.Op, Err: q.err})
		return nil
	}
	length := w.Len()
	q.startFrame(&header{kinds[w.Op], length, w.Remote, w.Imm})
	if w.Signal && w.Op != verbs.OpRead {
		q.requests.Push(request{w.ID, w.Op, true, q.out.queued + uint64(length)})
	}
	switch {
	case w.Op == verbs.OpRead:
		q.requests.Push(request{w.ID, w.Op, w.Signal, q.out.queued})
		q.reads.Push(w.Local[0].Bytes)
	case w.Inline && length >= copyBytes && (urgent || q.out.unsent()+length >= burstBytes):
		q.sendInline(w.Local)
	default:
		for _, s := range w.Local {
			if w.Inline || len(s.Bytes) < copyBytes {
				q.out.addCopy(s.Bytes)
			} else {
				q.out.addLoan(s.Bytes, 0)
			}
		}
	}
	return nil
}

func (q *qp) startFrame(h *header) {
	if q.out.copied == nil {
		q.out.copied = q.dev.takeBuffer()
	}
	q.out.addHeader(h)
}

// sendInline sends the output and then segments straight from the caller's
// memory, and copies only what the socket does not take.
func (q *qp) sendInline(segments []verbs.Segment) {
	taken := 0
	if v := &q.dev.vector; !q.blocked && q.sendErr == nil && q.out.loans.Len() == 0 {
		earlier := q.out.unsent()
		v.add(q.out.copied[q.out.head:])
		for _, s := range segments {
			v.add(s.Bytes)
		}
		n := q.send(v)
		q.out.advance(min(n, earlier))
		taken = max(n-earlier, 0)
		q.out.queued += uint64(taken)
		q.out.sent += uint64(taken)
	}
	for _, s := range segments {
		skip := min(taken, len(s.Bytes))
		q.out.addCopy(s.Bytes[skip:])
		taken -= skip
	}
	q.settle()
}

// flush gives the socket as much of the output as it takes.
func (q *qp) flush() {
	for v := &q.dev.vector; q.out.unsent() > 0 && q.sendErr == nil; {
		if err := q.out.gather(v, &q.dev.targets); err != nil {
			*v = vector{}
			q.fail(err)
			return
		}
		if q.out.advance(q.send(v)); q.blocked {
			break
		}
	}
	q.settle()
}

// send makes one system call, and notes whether the socket took everything.
func (q *qp) send(v *vector) int {
	offered := v.bytes
	n, errno := v.send(q.fd)
	q.blocked, q.sentAt = n < offered, q.dev.now()
	if errno != 0 && errno != unix.EAGAIN {
		// Messages may have arrived before this. The reader delivers them, and
		// fails the queue pair when it meets the end of the stream.
		q.sendErr = errno
		_ = unix.Shutdown(q.fd, unix.SHUT_RDWR) // fails only if the connection has ended already
	}
	return n
}

// settle does what follows from the socket's having taken some output.
func (q *qp) settle() {
	q.completeSent()
	if q.out.unsent() == 0 && q.out.copied != nil {
		q.dev.returnBuffer(q.out.copied)
		q.out.copied, q.out.head = nil, 0
	}
	q.dev.watch(q)
}
