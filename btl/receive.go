package btl

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/gobtl/gobtl/btl/internal/idle"
	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

const (
	// messageClasses counts the buffer sizes of unexpected messages: none, and each power of two.
	messageClasses = 21
	// spareMessageBytes bounds the buffers of one size that are kept for reuse.
	spareMessageBytes = 1 << 20
	// messageOverhead is about what an unexpected message takes besides its payload.
	messageOverhead = 384
	// staleAfter is the age from which an announcement no longer shows that its sender runs.
	staleAfter = time.Millisecond
)

// A message has arrived, or has been announced, before its receive.
type message struct {
	entry   match.Message[message]
	size    int
	link    *link  // nil if this rank sent it
	payload []byte // of an eager message

	announced    bool
	probed       bool // the program has seen it, so it cannot be withdrawn
	announcement wire.Control
	arrived      time.Duration
	send         *request // of a message that this rank announced to itself
}

func messageClass(size int) int {
	if size == 0 {
		return 0
	}
	return bits.Len(uint(size-1)) + 1
}

// footprint bounds the memory that an eager message takes while it is unexpected.
func footprint(size int) int { return messageOverhead + 2*size }

// startReceive returns the request of a receive or a probe, which may be complete already.
func (c *Comm) startReceive(from, tag int, buf []byte, element int, kind *unsized) *request {
	mem.ShowOrder()
	e := c.engine
	r := c.newRequest()
	r.sending, r.buf, r.element, r.unsized = false, buf, element, kind
	pattern, ok := c.pattern(from, tag)
	if !ok || c.closed != nil || e.closing {
		return c.refuseReceive(r, from, tag)
	}
	r.receive.Pattern = pattern
	if e.unexpected.Len() > 0 && e.matchUnexpected(r) {
		return r
	}
	if pattern.Source == match.Any {
		if c.wildcardsMayFail() && c.failWildcard(r) {
			return r
		}
	} else if p := e.peer(int(pattern.Source)); p.link == nil || p.err != nil || p.quit != nil {
		if err := p.silence(pattern.Context); err != nil {
			return r.failAtOnce(err)
		}
		e.connect(p)
	}
	if r.isProbe() {
		r.stage, e.probes = probing, append(e.probes, r)
	} else {
		r.stage = posted
		e.posted.Add(&r.receive)
	}
	return r
}

func (c *Comm) refuseReceive(r *request, from, tag int) *request {
	if err := c.checkReceive(from, tag); err != nil {
		return r.failAtOnce(err)
	}
	if err := c.closedError(); err != nil {
		return r.failAtOnce(err)
	}
	r.bind(match.Key{Source: NoRank, Tag: AnyTag}, 0)
	return r
}

// matchUnexpected gives a new request the oldest message that it accepts, if there is one.
func (e *engine) matchUnexpected(r *request) bool {
	for {
		m := e.unexpected.Find(r.receive.Pattern)
		switch {
		case m == nil:
			return false
		case m.announced && m.link != nil && m.link.deaf:
			// Its bytes went with the sender. A named receive fails in its place, so that it sees no gap.
			err := cmp.Or(m.link.peer.err, m.link.peer.error(m.link.err))
			if r.receive.Pattern.Source == match.Any {
				e.discard(m)
				continue
			} else if !r.isProbe() {
				e.discard(m)
			}
			r.failAtOnce(err)
		case r.isProbe():
			r.see(m)
		default:
			e.unexpected.Remove(&m.entry)
			e.take(r, m)
		}
		return true
	}
}

// see completes a probe.
func (r *request) see(m *message) {
	m.probed = true
	m.noteMatch(r)
	r.bind(m.entry.Key, m.size)
	r.end(nil)
}

func (m *message) noteMatch(r *request) {
	if l := m.link; l != nil && l.confirming.Len() > 0 {
		l.overtake(r, m.entry.Arrival())
	}
}

// take gives a receive a message that was unexpected.
func (e *engine) take(r *request, m *message) {
	l := m.link
	switch {
	case !m.announced:
		r.fill(m.entry.Key, m.payload)
	case l == nil:
		e.copyToSelf(m.send, r)
	case l.canRead(&m.announcement) || idle.Now()-m.arrived < staleAfter:
		l.accept(r, m.entry.Key, &m.announcement)
	default:
		l.confirm(r, m)
		return
	}
	m.noteMatch(r)
	e.release(m)
}

// fill completes a receive with an eager message.
func (r *request) fill(envelope match.Key, payload []byte) {
	r.bind(envelope, len(payload))
	copy(r.buf, payload)
	r.end(nil)
}

// onMessage handles an eager message.
func (l *link) onMessage(context wire.Context, tag int32, payload []byte) {
	e := l.engine
	envelope := match.Key{Context: context, Source: int32(l.peer.rank), Tag: tag}
	if r := l.match(envelope); r != nil {
		r.fill(envelope, payload)
		l.repay(footprint(len(payload)))
		return
	}
	e.keep(e.newMessage(l, envelope, payload))
}

// match returns the posted receive that takes an arriving message, or nil.
func (l *link) match(envelope match.Key) *request {
	r := l.engine.posted.Take(envelope)
	if r != nil && l.confirming.Len() > 0 {
		l.overtake(r, l.engine.unexpected.NextArrival())
	}
	return r
}

// onAnnounce handles a message whose bytes are still with its sender.
func (l *link) onAnnounce(a *wire.Control) {
	e := l.engine
	if a.Length <= l.maxPayload {
		l.lendMore()
	}
	envelope := match.Key{Context: a.Context, Source: int32(l.peer.rank), Tag: a.Tag}
	if r := l.match(envelope); r != nil {
		l.accept(r, envelope, a)
		return
	}
	m := e.newMessage(l, envelope, nil)
	m.announced, m.announcement, m.size = true, *a, a.Length
	if !l.canRead(a) {
		m.arrived = idle.Now()
	}
	l.announcements[a.Send] = m
	e.keep(m)
}

func (e *engine) newMessage(l *link, envelope match.Key, payload []byte) *message {
	class := messageClass(len(payload))
	m := e.messages[class].Get()
	if m == nil {
		m = &message{payload: make([]byte, 0, 1<<class>>1)}
		m.entry.Owner = m
	}
	m.entry.Key, m.link, m.size, m.payload = envelope, l, len(payload), append(m.payload[:0], payload...)
	m.announced, m.probed, m.arrived = false, false, 0
	return m
}

// keep holds a message for a later receive, unless none can come.
func (e *engine) keep(m *message) {
	e.unexpected.Add(&m.entry)
	e.review(m)
}

// unmatch takes back a message whose receive was cancelled.
func (e *engine) unmatch(m *message) {
	if r := e.posted.Take(m.entry.Key); r != nil {
		e.take(r, m)
		return
	}
	m.link.announcements[m.announcement.Send] = m
	e.unexpected.Restore(&m.entry)
	e.review(m)
}

// review refuses a new unexpected message, or shows it to the probes that wait for it.
func (e *engine) review(m *message) {
	if e.closing || len(e.abandoned) > 0 && e.abandoned[m.entry.Key.Context] != nil {
		e.refuse(m)
	} else if len(e.probes) > 0 {
		e.probes = slices.DeleteFunc(e.probes, func(probe *request) bool {
			if probe.receive.Pattern.Accepts(m.entry.Key) {
				probe.see(m)
			}
			return probe.stage == complete
		})
	}
}

// refuse drops an unexpected message, and fails its send if that still waits.
func (e *engine) refuse(m *message) {
	if m.announced && m.link == nil {
		m.send.refused(ErrClosed)
	} else if m.announced {
		refusal := wire.Control{Kind: wire.Refuse, Send: m.announcement.Send}
		refusal.SetBlame(e.blame(m.entry.Key.Context))
		m.link.say(&refusal)
	}
	e.discard(m)
}

// discard drops an unexpected message.
func (e *engine) discard(m *message) {
	e.unexpected.Remove(&m.entry)
	e.release(m)
}

// release recycles a message that is in no queue, and returns the memory that it took.
func (e *engine) release(m *message) {
	switch {
	case m.announced && m.link != nil:
		delete(m.link.announcements, m.announcement.Send)
	case m.announced:
	case m.link != nil:
		m.link.repay(footprint(m.size))
	default:
		e.selfLoan += footprint(m.size)
	}
	m.link, m.send = nil, nil
	e.messages[messageClass(cap(m.payload))].Put(m, spareMessageBytes/(messageOverhead+cap(m.payload)))
}
