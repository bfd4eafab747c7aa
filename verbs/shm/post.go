package shm

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// tailSize is how many bytes of a write land last; see verbs.Granted.Ordered.
const tailSize = 8

// Post carries out the whole batch before it returns, or none of it if it returns an error.
func (q *queuePair) Post(batch []verbs.Work) error {
	p := q.peer
	if p == nil {
		return errNotConnected
	}
	if err := q.checkBatch(batch); err != nil {
		return fmt.Errorf("shm: post: %w", err)
	}
	sentBefore, finishedBefore := p.sent, q.finished.len()
	open := q.beginCopy()
	for i := range batch {
		work, err := &batch[i], q.failure
		if err == nil {
			err = q.perform(work, open)
		}
		if err != nil || work.Signal {
			q.finished.push(verbs.Completion{ID: work.ID, QP: q.tag, Op: work.Op, Err: err})
		}
	}
	q.endCopy()
	if p.sent != sentBefore {
		p.rope.pull()
	}
	if q.finished.len() != finishedBefore {
		q.device.announce(q)
	}
	return nil
}

func (q *queuePair) checkBatch(batch []verbs.Work) error {
	if q.finished.len()+len(batch) > q.granted.SendDepth {
		return fmt.Errorf("%d requests overrun a send queue of %d, with %d yet to be polled", len(batch), q.granted.SendDepth, q.finished.len())
	}
	for i := range batch {
		if err := batch[i].Check(q.granted.Capacity, maxMessage); err != nil {
			return err
		}
	}
	return nil
}

// perform carries out one request, and fails the queue pair if that goes wrong.
func (q *queuePair) perform(work *verbs.Work, open bool) error {
	err := errPeerGone
	if open {
		err = q.transfer(work)
	}
	// As on a wire, what goes to a peer that has left is lost without a word.
	if err == nil || work.Op != verbs.OpRead && errors.Is(err, errPeerGone) {
		return nil
	}
	err = fmt.Errorf("shm: %w", err)
	q.fail(err)
	return err
}

func (q *queuePair) transfer(work *verbs.Work) error {
	n := work.Len()
	switch work.Op {
	case verbs.OpSend:
		return q.peer.send(work.Local, n)
	case verbs.OpWrite:
		return q.write(work, n)
	case verbs.OpWriteImm:
		if _, _, err := q.peer.nextOffer(); err != nil {
			return err
		}
		if err := q.write(work, n); err != nil {
			return err
		}
		q.peer.deliver(written, work.Imm)
		return nil
	default:
		return q.read(work, n)
	}
}

// nextOffer returns the peer's next receive buffer, without using it up.
func (p *peer) nextOffer() (offset uint64, length int, err error) {
	offer := &p.offers[p.sent&p.mask]
	posted := stamp(offer.stamp.Load())
	if !posted.is(p.sent) {
		return 0, 0, errors.New("receiver not ready: the peer has no receive posted")
	}
	return offer.offset.Load(), int(posted.value()), nil
}

// deliver completes the peer's next receive.
func (p *peer) deliver(kind stampKind, value uint32) {
	mem.ShowOrder()
	mem.Publish(&p.arrivals[p.sent&p.mask], uint64(newStamp(p.sent, kind, value)))
	p.sent++
}

func (p *peer) send(local []verbs.Segment, n int) error {
	offset, length, err := p.nextOffer()
	if err != nil {
		return err
	}
	if n > length {
		p.deliver(oversized, uint32(n))
		return fmt.Errorf("remote length error: sent %d bytes to a receive of %d", n, length)
	}
	buf, err := p.view(offset, n)
	if err != nil {
		return err
	}
	gather(buf, local)
	p.deliver(sent, uint32(n))
	return nil
}

func (q *queuePair) read(work *verbs.Work, n int) error {
	if n == 0 {
		return nil
	}
	if err := q.peer.header.regions.check(work.Remote, n); err != nil {
		return err
	}
	return q.peer.copySpans(fromPeer, []verbs.Span{{Local: work.Local[0].Bytes, Remote: work.Remote}})
}

func (q *queuePair) write(work *verbs.Work, n int) error {
	if n == 0 {
		return nil
	}
	if err := q.peer.header.regions.check(work.Remote, n); err != nil {
		return err
	}
	body := max(n-tailSize, 0)
	tail := q.tail[:n-body]
	gatherEnd(tail, work.Local)
	if !isShared(work.Remote) {
		return q.writePrivate(work, body, tail)
	}

	target, err := q.peer.view(work.Remote.Addr, n)
	if err != nil {
		return err
	}
	gather(target[:body], work.Local)
	if len(tail) == tailSize && mem.Address(target[body:])%tailSize == 0 {
		mem.Publish(mem.Word(target, body), binary.NativeEndian.Uint64(tail))
	} else {
		q.fence()
		copy(target[body:], tail)
	}
	return nil
}

// writePrivate writes the first body bytes of work, then tail, outside the peer's arena.
func (q *queuePair) writePrivate(work *verbs.Work, body int, tail []byte) error {
	var spans [maxGather]verbs.Span
	done := 0
	for i, segment := range work.Local {
		part := segment.Bytes[:min(len(segment.Bytes), body-done)]
		spans[i] = verbs.Span{Local: part, Remote: work.Remote.Add(done)}
		done += len(part)
	}
	if err := q.peer.copySpans(toPeer, spans[:len(work.Local)]); err != nil {
		return err
	}
	q.fence()
	return q.peer.copySpans(toPeer, []verbs.Span{{Local: tail, Remote: work.Remote.Add(body)}})
}

// gather fills dst with the first bytes of segments.
func gather(dst []byte, segments []verbs.Segment) {
	for i := range segments {
		dst = dst[copy(dst, segments[i].Bytes):]
	}
}

// gatherEnd fills dst with the last bytes of segments.
func gatherEnd(dst []byte, segments []verbs.Segment) {
	for i := len(segments) - 1; len(dst) > 0; i-- {
		src := segments[i].Bytes
		n := min(len(dst), len(src))
		copy(dst[len(dst)-n:], src[len(src)-n:])
		dst = dst[:len(dst)-n]
	}
}
