package btl

import (
	"slices"

	"github.com/gobtl/gobtl/btl/internal/wire"
)

// flushBurst bounds the turns that one link gets before the others have theirs.
const flushBurst = 64

// emit sends one record, and reports whether there was room.
func (l *link) emit(h wire.Header, c *wire.Control, payload []byte) bool {
	if !l.out.Mapped() || h.Span() > l.inline || l.err != nil {
		return l.post(h, c, payload)
	}
	if c != nil {
		l.out.PutControl(h, c)
	}
	if !l.out.Store(h, payload) {
		return false
	}
	l.wentInline = true
	l.wakePeer()
	return true
}

// wakePeer follows a store into the peer's ring.
func (l *link) wakePeer() {
	if l.asleep.Load() != 0 {
		l.direct.Wake()
	}
}

// say sends a control record now or, in order, as soon as there is room. Data never holds it up.
func (l *link) say(c *wire.Control) {
	if l.err == nil && (!l.open || l.controls.Len() > 0 || !l.emit(wire.WithControl(0), c, nil)) {
		l.controls.Push(*c)
		l.block()
	}
}

// ping returns the number that pongs reaches when the peer has read all that was sent so far.
func (l *link) ping() uint64 {
	l.pings++
	l.say(&wire.Control{Kind: wire.Ping, Serial: l.pings})
	return l.pings
}

// block has every poll try the link's output again.
func (l *link) block() {
	if !l.isBlocked && l.open {
		l.isBlocked, l.engine.blocked = true, append(l.engine.blocked, l)
	}
}

// flushBlocked reports whether anything went out.
func (e *engine) flushBlocked() (moved bool) {
	for _, l := range e.blocked {
		moved = l.flush() || moved
	}
	e.blocked = slices.DeleteFunc(e.blocked, func(l *link) bool {
		l.isBlocked = l.err == nil && l.hasOutput()
		return !l.isBlocked
	})
	return moved
}

func (l *link) hasOutput() bool {
	return l.controls.Len() > 0 || l.peer.waiting.Len() > 0 || l.outgoing.Len() > 0 || l.nextRing != nil || l.grantDue()
}

// flush sends what there is room for. Control records go first, and messages take turns with bulk data.
func (l *link) flush() (moved bool) {
	for range flushBurst {
		var sent bool
		switch {
		case l.err != nil:
		case l.nextRing != nil:
			sent = l.switchToRing()
		case l.controls.Len() > 0:
			if sent = l.emit(wire.WithControl(0), l.controls.At(0), nil); sent {
				l.controls.Pop()
			}
		default:
			sent = l.peer.waiting.Len() > 0 && l.sendWaiting()
			sent = l.outgoing.Len() > 0 && l.sendPiece() || sent
		}
		if !sent {
			break
		}
		moved = true
	}
	return l.grantDue() && l.postGrant() || moved
}
