package btl

import (
	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

// An outgoing is a place in a peer's queue: a send, or a notice that must follow the sends before it.
type outgoing struct {
	send   Request
	notice *wire.Control
}

// startSend returns the send's request, or nil if it is complete already.
func (c *Comm) startSend(to, tag int, data []byte, mayBurst bool) *request {
	mem.ShowOrder()
	e := c.engine
	if !c.isPlain(to, tag) {
		return c.refuseSend(to, tag)
	}
	rank, context := c.member(to)
	envelope := match.Key{Context: context, Source: int32(rank), Tag: int32(tag)}
	p := e.peer(rank)
	l := p.running()
	singleCopy := l != nil && l.open && l.isEager(data) && l.prefersSingleCopy(data, mayBurst)
	if l != nil && l.open && !singleCopy && p.waiting.Len() == 0 && l.isEager(data) && l.sendEager(envelope, data) {
		return nil
	}

	r := c.newRequest()
	r.sending, r.buf, r.envelope, r.size, r.peer = true, data, envelope, len(data), p
	r.singleCopy = singleCopy
	switch {
	case rank == e.rank:
		e.sendToSelf(r)
	case p.err != nil:
		r.failSend(p.err)
	default:
		r.stage = queued
		e.enqueue(p, outgoing{send: r.handle()})
	}
	return r
}

func (c *Comm) refuseSend(to, tag int) *request {
	err := c.checkSend(to, tag)
	if err == nil {
		err = c.closedError()
	}
	if err == nil {
		return nil // to NoRank
	}
	return c.newRequest().failAtOnce(err)
}

func (r *request) failSend(err error) {
	r.peer.undelivered = true
	r.end(err)
}

// enqueue puts something behind a peer's earlier sends, and sends what it can.
func (e *engine) enqueue(p *peer, o outgoing) {
	p.waiting.Push(o)
	if l := p.link; l == nil || !l.open {
		e.connect(p)
	} else if p.waiting.Len() == 1 && !l.sendWaiting() {
		l.block()
	}
}

// sendWaiting sends the first in the peer's queue, and reports whether there was room.
func (l *link) sendWaiting() bool {
	next := l.peer.waiting.At(0)
	switch r := next.send.request; {
	case next.notice != nil:
		if !l.emit(wire.WithControl(0), next.notice, nil) {
			return false
		}
	case next.send.finished(): // it was cancelled, or has failed
	case l.isEager(r.buf) && !r.singleCopy:
		if !l.sendEager(r.envelope, r.buf) {
			return false
		}
		r.end(nil)
	case !l.announce(r):
		return false
	}
	l.peer.waiting.Pop()
	return true
}

// isEager reports whether data should travel with its envelope.
func (l *link) isEager(data []byte) bool {
	return len(data) <= l.eagerLimit && footprint(len(data)) <= l.borrowed
}

// sendEager sends a whole message, and reports whether there was room.
func (l *link) sendEager(envelope match.Key, data []byte) bool {
	if envelope.Context <= wire.MaxShortContext {
		if !l.emit(wire.Short(envelope.Context, int(envelope.Tag), len(data)), nil, data) {
			return false
		}
	} else if !l.emit(wire.WithControl(len(data)), &wire.Control{Kind: wire.Message, Context: envelope.Context, Tag: envelope.Tag}, data) {
		return false
	}
	l.borrowed -= footprint(len(data))
	l.peer.unconfirmed = true

	sent := &l.device.sent
	if l.out.Active() {
		sent.EagerRDMA++
	} else {
		sent.SendRecv++
	}
	if l.wentInline {
		sent.Inline++
	}
	return true
}
