package btl

import (
	"slices"

	"github.com/gobtl/gobtl/btl/internal/match"
)

// A confirmation is a receive that goes on when the peer has answered a ping.
type confirmation struct {
	receive Request
	ping    uint64
}

// confirm holds a matched receive back until the sender shows that it runs. A
// buffer that is offered cannot be taken back, so a sender that was stopped long
// ago would otherwise keep the receive from being cancelled.
func (l *link) confirm(r *request, m *message) {
	delete(l.announcements, m.announcement.Send)
	r.message, r.envelope, r.size = m, m.entry.Key, m.size
	r.startTransfer(l.peer, confirming)
	l.confirming.Push(confirmation{r.handle(), l.ping()})
}

func (l *link) onPong(ping uint64) {
	l.pongs = ping
	for l.confirming.Len() > 0 && l.confirming.At(0).ping <= ping {
		if receive := l.confirming.Pop().receive; !receive.finished() {
			r, m := receive.request, receive.request.message
			l.engine.transfers.Remove(r.id)
			r.message = nil
			l.accept(r, m.entry.Key, &m.announcement)
			l.engine.release(m)
		}
	}
	if l.confirming.Len() == 0 {
		l.overtakers = nil
	}
}

// overtake notes that r has matched the message with this arrival number for
// good, perhaps only because a confirming receive holds an earlier one.
func (l *link) overtake(r *request, arrival uint64) {
	if l.overtakers == nil {
		l.overtakers = map[match.Key]uint64{}
	}
	l.overtakers[r.receive.Pattern] = max(l.overtakers[r.receive.Pattern], arrival)
}

func (l *link) isOvertaken(m *message) bool {
	for pattern, arrival := range l.overtakers {
		if m.entry.Arrival() < arrival && pattern.Accepts(m.entry.Key) {
			return true
		}
	}
	return false
}

// unconfirm cancels a confirming receive as if it had never been posted: those
// behind it each move up to the message that they would have had. If one of them
// has its message for good, that would break the order, and the receive goes on.
func (l *link) unconfirm(r *request, reason error) {
	var heirs []*request
	last := r.message
	for i := range l.confirming.Len() {
		receive := l.confirming.At(i).receive
		if heir := receive.request; !receive.finished() && last.entry.Arrival() < heir.message.entry.Arrival() && heir.receive.Pattern.Accepts(last.entry.Key) {
			heirs, last = append(heirs, heir), heir.message
		}
	}
	if l.isOvertaken(r.message) || slices.ContainsFunc(heirs, func(heir *request) bool { return l.isOvertaken(heir.message) }) {
		return
	}
	m := r.message
	r.endTransfer(reason)
	for _, heir := range heirs {
		heir.envelope, heir.size = m.entry.Key, m.size
		heir.message, m = m, heir.message
	}
	l.engine.unmatch(m)
}
