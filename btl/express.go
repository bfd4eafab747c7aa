package btl

import (
	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

// The commonest send, receive and arrival get a straight line of code each, since
// the calls of the general path would double their cost. They do nothing unless
// the case is plain, and leave every other to startSend, startReceive and onRecord.

// expressPolls lasts a microsecond or two: a round trip, but no time that others would miss.
const expressPolls = 64

// sendExpress stores a short message into a neighbour's ring, and reports whether it could.
func (c *Comm) sendExpress(to, tag int, data []byte) bool {
	mem.ShowOrder()
	if !c.isPlain(to, tag) {
		return false
	}
	rank, context := c.member(to)
	l := c.engine.peers[rank].running()
	if l == nil || !l.open || len(data) >= l.storeLimit || l.err != nil || l.peer.waiting.Len() > 0 || context > wire.MaxShortContext {
		return false
	}
	cost := footprint(len(data))
	if cost > l.borrowed || !l.out.Store(wire.Short(context, tag, len(data)), data) {
		return false
	}
	l.borrowed -= cost
	l.peer.unconfirmed = true
	l.device.stored++
	l.wakePeer()
	return true
}

// postExpress posts a named receive that no message is waiting for, or returns nil.
func (c *Comm) postExpress(from, tag int, buf []byte, element int) *request {
	mem.ShowOrder()
	e := c.engine
	if !c.isPlain(from, tag) || e.unexpected.Len() > 0 {
		return nil
	}
	rank, _ := c.member(from)
	if p := e.peers[rank]; p.running() == nil || p.quit != nil {
		return nil
	}
	r := e.requests.Get()
	if r == nil {
		return nil
	}
	r.stage, r.sending, r.element = posted, false, element
	r.receive.Pattern = match.Key{Context: c.context, Source: int32(rank), Tag: int32(tag)}
	r.comm, r.buf = c, buf
	e.posted.Add(&r.receive)
	return r
}

// awaitExpress returns the header of the next message from a named rank, if
// nothing else is pending and a short one with that tag, or AnyTag, comes next
// and soon. Otherwise the link is nil. It watches one ring alone, so it leaves
// some calls to the general path.
func (c *Comm) awaitExpress(from, tag, room int) (*link, wire.Header) {
	e, anyTag := c.engine, tag == AnyTag
	if anyTag {
		tag = 0
	}
	if !c.isPlain(from, tag) || e.posted.Len()+e.unexpected.Len()+len(e.blocked)+e.chores.Len() > 0 || e.polling || e.armed {
		return nil, 0
	}
	rank, _ := c.member(from)
	l := e.peers[rank].running()
	if l == nil || !l.polled || l.confirming.Len() > 0 || (e.polls+1)%sweepEvery == 0 || e.spinner.Crowded() {
		return nil, 0
	}
	e.beat()
	h := l.in.Await(expressPolls, room)
	if h == 0 || h.HasControl() || h.Context() != c.context || !anyTag && int(h.Tag()) != tag || h.Length() > min(room, l.maxPayload) {
		return nil, 0
	}
	mem.ShowOrder()
	return l, h
}

// passExpress follows the use of a record that awaitExpress found.
func (l *link) passExpress(h wire.Header, record []byte) {
	l.in.Release(record)
	l.unread--
	l.repay(footprint(h.Length()))
	if l.in.Due() {
		l.returnRoom()
	}
}

// divides reports whether element is a power of two that divides size, which takes no division.
func divides(element, size int) bool { return element > 0 && (size|element)&(element-1) == 0 }

func copyPayload(buf, record []byte) {
	if len(buf) == wire.WordSize {
		*(*[wire.WordSize]byte)(buf) = [wire.WordSize]byte(record)
	} else {
		mem.Copy(buf, record)
	}
}

// deliverExpress completes the oldest receive with a short message that fits it, and reports whether it could.
func (l *link) deliverExpress(h wire.Header, record []byte) bool {
	e, size := l.engine, h.Length()
	envelope := match.Key{Context: h.Context(), Source: int32(l.peer.rank), Tag: h.Tag()}
	front := e.posted.Front()
	if front == nil || h.HasControl() || !front.Pattern.Accepts(envelope) {
		return false
	}
	r, repaid := front.Owner, l.repaid+footprint(size)
	if size > len(r.buf) || r.unsized != nil || r.watched || repaid > l.lent>>2 || l.confirming.Len() > 0 {
		return false
	}
	e.posted.Pop(front)
	e.completed++
	l.repaid = repaid
	r.stage, r.envelope, r.size = complete, envelope, size
	r.buf = r.buf[:size]
	copyPayload(r.buf, record)
	return true
}

// isPlain reports whether a rank and a tag are ordinary ones, on a Comm that is open.
func (c *Comm) isPlain(rank, tag int) bool {
	return uint(rank) < uint(c.size) && uint(tag) <= MaxTag && c.closed == nil && !c.engine.closing
}

// running returns the link of a peer that has one and has not finished. p may be nil.
func (p *peer) running() *link {
	if p == nil || p.err != nil {
		return nil
	}
	return p.link
}
