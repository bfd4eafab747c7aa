package btl

import (
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/verbs"
)

// readBurst bounds the records read from one ring before the others have their turn.
const readBurst = 64

// readRing handles the record with header h and up to limit-1 behind it, until goal is complete.
func (l *link) readRing(h wire.Header, limit int, goal *request) {
	for ; limit > 0; limit-- {
		if h == 0 || h.Length() > l.maxPayload {
			l.reject("ring header %#x", uint64(h))
			return
		}
		record := l.in.Record(h)
		if !l.deliverExpress(h, record) {
			if h.HasControl() && l.unread <= 0 && l.direct == nil {
				break // it may tell of an earlier write, of which only its completion is proof
			}
			if l.onRecord(h, record); l.deaf {
				return
			}
		}
		l.in.Release(record)
		l.unread--
		if goal != nil && goal.stage == complete {
			break
		}
		if h = l.in.Peek(); h == 0 {
			break
		}
	}
	if l.in.Due() {
		l.returnRoom()
	}
}

// onCompletion handles one of the link's completions.
func (l *link) onCompletion(c *verbs.Completion) {
	switch {
	case c.Err != nil:
		l.fail(c.Err)
		return
	case c.Op == verbs.OpRecv:
		record, h, grant, err := wire.ParseSend(l.receives.buffer(c.ID).Bytes[:c.Bytes])
		if err != nil {
			l.reject("%w", err)
			return
		}
		l.onGrant(grant)
		if record != nil {
			l.onRecord(h, record)
			l.countTowardsRing()
		}
	case c.Op == verbs.OpRecvImm:
		l.onGrant(wire.Grant(c.Imm))
		// Without a promise of order, this completion is the only proof that a record is whole.
		if l.unread++; !l.in.Active() {
			l.reject("a write with no ring")
		} else if !l.granted.Ordered {
			l.readRing(l.in.Peek(), 1, nil)
		}
	default:
		l.onSent(c.ID)
		return
	}
	if l.receives == l.device.shared {
		l.owed++
	} else if reposted, err := l.receives.recycle(c.ID); err != nil {
		l.fail(err)
	} else {
		l.owed += reposted
	}
	l.returnRoom()
}

func (l *link) onGrant(g wire.Grant) {
	l.credits += g.Credits()
	l.out.Return(g.RingBytes())
}

func (l *link) onRecord(h wire.Header, record []byte) {
	payload := record[:h.Length()]
	if !h.HasControl() {
		l.onMessage(h.Context(), h.Tag(), payload)
		return
	}
	c := wire.ControlOf(record)
	if c.Length < 0 || c.Tag < 0 || !l.onControl(&c, payload) {
		l.reject("record %+v", c)
	}
}

// onControl handles a control record, and reports whether it made sense.
func (l *link) onControl(c *wire.Control, payload []byte) bool {
	switch c.Kind {
	case wire.Message:
		l.onMessage(c.Context, c.Tag, payload)
	case wire.Announce:
		l.onAnnounce(c)
	case wire.Offer:
		return l.onOffer(c)
	case wire.Fragment:
		return l.onArrival(c.Piece, len(payload), payload)
	case wire.Written:
		return l.onArrival(c.Piece, c.Length, nil)
	case wire.Taken:
		return l.onTaken(c)
	case wire.Refuse:
		return l.onRefuse(c)
	case wire.Withdraw:
		if m := l.announcements[c.Send]; m != nil && !m.probed {
			l.engine.refuse(m)
		}
	case wire.Lend:
		l.borrowed += c.Length
	case wire.RingOffer:
		return l.onRingOffer(c)
	case wire.RingStart:
		return l.onRingStart()
	case wire.Ping:
		l.say(&wire.Control{Kind: wire.Pong, Serial: c.Serial})
	case wire.Pong:
		l.onPong(c.Serial)
	case wire.Quit:
		l.engine.onQuit(l.peer, c)
	case wire.Goodbye:
		l.engine.silence(l.peer, l.peer.error(errFinished))
	default:
		return false
	}
	return true
}
