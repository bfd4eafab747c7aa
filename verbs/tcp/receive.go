package tcp

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

const (
	// Bytes that are read before their header is known must be copied to their
	// place. So a read looks ahead by enough for a whole eager message, but only
	// a little when it ends a large payload, since another is likely to follow.
	farBytes     = 72 << 10
	nearBytes    = 4 << 10
	largePayload = 16 << 10

	// turnBytes ends a socket's turn, so that a flood starves no other peer.
	turnBytes = 1 << 20
)

var errPeerClosed = errors.New("the peer closed it")

// scratch is what the queue pairs of a device take turns with.
type scratch struct {
	vector vector
	ahead  [farBytes]byte
}

// An input is the frame that is arriving. Between reads it holds part of a
// header or lacks part of a payload, never both.
type input struct {
	partial [longHeader]byte
	have    int // bytes in partial
	header
	lacking []byte // where the rest of the payload goes
}

// receive reads what the socket has, and reports whether there was anything.
func (q *qp) receive() bool {
	d, in := q.dev, &q.in
	total := 0
	for total < turnBytes {
		if len(in.lacking) > 0 && in.kind >= kindWrite && !d.targets.has(in.remote.Key) {
			q.fail(errUnknownKey(in.remote.Key))
			break
		}
		ahead := farBytes
		if len(in.lacking) > 0 && in.length >= largePayload {
			ahead = nearBytes
		}
		d.vector.add(in.lacking)
		d.vector.add(d.ahead[in.have:ahead])
		asked := d.vector.bytes
		n, errno := d.vector.receive(q.fd)
		if errno == unix.EAGAIN {
			break
		}
		if err := q.take(n, errno); err != nil {
			q.fail(err)
			break
		}
		if total += n; n < asked {
			break
		}
	}
	return total > 0
}

// take deals with the result of one read.
func (q *qp) take(n int, errno unix.Errno) error {
	in := &q.in
	switch {
	case errno != 0:
		return errno
	case n == 0:
		return cmp.Or(q.sendErr, errPeerClosed)
	case len(in.lacking) > 0:
		placed := min(n, len(in.lacking))
		if in.lacking, n = in.lacking[placed:], n-placed; len(in.lacking) > 0 {
			return nil
		}
		q.finish()
	}
	kept := copy(q.dev.ahead[:], in.partial[:in.have])
	return q.decode(q.dev.ahead[:kept+n])
}

// decode acts on the frames in b, which starts with a header and may end anywhere.
func (q *qp) decode(b []byte) error {
	in := &q.in
	for {
		size, err := in.parse(b)
		if err != nil {
			return err
		}
		if size == 0 {
			in.have = copy(in.partial[:], b)
			return nil
		}
		place, err := q.begin()
		if err != nil {
			return err
		}
		n := copy(place, b[size:])
		if n < len(place) {
			in.have, in.lacking = 0, place[n:]
			return nil
		}
		q.finish()
		b = b[size+n:]
	}
}

// begin checks the header that has arrived, and returns the place for its payload.
func (q *qp) begin() ([]byte, error) {
	h := &q.in.header
	if (h.kind == kindSend || h.kind == kindWriteImm) && q.receives.Len() == 0 {
		return nil, errors.New("the peer sent a message with no receive posted for it")
	}
	switch h.kind {
	case kindSend:
		buffer := q.receives.At(0).Buffer.Bytes
		if h.length > len(buffer) {
			return nil, fmt.Errorf("the peer sent %d bytes to a receive of %d", h.length, len(buffer))
		}
		return buffer[:h.length], nil
	case kindReply:
		if q.reads.Len() == 0 || len(*q.reads.At(0)) != h.length {
			return nil, fmt.Errorf("the peer sent %d bytes that no read asked for", h.length)
		}
		return q.reads.Pop(), nil
	case kindRead:
		return nil, q.reply(h)
	default:
		return q.dev.targets.resolve(h.remote, h.length)
	}
}

// reply queues the answer to a read. The Poll that is under way sends it.
func (q *qp) reply(read *header) error {
	bytes, err := q.dev.targets.resolve(read.remote, read.length)
	if err != nil {
		return err
	}
	for q.replies.Len() > 0 && *q.replies.At(0) <= q.out.sent {
		q.replies.Pop()
	}
	if q.replies.Len() == limits.SendDepth {
		return errors.New("the peer asks for more reads than a send queue holds")
	}
	q.startFrame(&header{kind: kindReply, length: len(bytes)})
	q.out.addLoan(bytes, read.remote.Key)
	q.replies.Push(q.out.queued)
	return nil
}

// finish reports the frame whose payload is now in place.
func (q *qp) finish() {
	in := &q.in
	in.lacking = nil
	switch in.kind {
	case kindSend:
		q.dev.complete(verbs.Completion{ID: q.receives.Pop().ID, QP: q.tag, Op: verbs.OpRecv, Bytes: in.length})
	case kindWriteImm:
		q.dev.complete(verbs.Completion{ID: q.receives.Pop().ID, QP: q.tag, Op: verbs.OpRecvImm, Imm: in.imm})
	case kindReply:
		q.answered++
		q.completeSent()
	}
}
