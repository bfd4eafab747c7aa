package btl

import (
	"bytes"
	"slices"

	"github.com/gobtl/gobtl/btl/internal/wire"
)

// cancel ends a request with reason, unless the peer may be using its buffer.
// It needs nothing from the peer, which may be stopped.
func (e *engine) cancel(r *request, reason error) {
	switch r.stage {
	case posted:
		e.posted.Remove(&r.receive)
		r.end(reason)
	case probing:
		e.probes = slices.DeleteFunc(e.probes, func(probe *request) bool { return probe == r })
		r.end(reason)
	case queued:
		r.end(reason) // its place in the queue is skipped
	case confirming:
		r.peer.link.unconfirm(r, reason)
	case announced:
		if m := r.message; m != nil && !m.probed {
			e.discard(m)
			r.endTransfer(reason)
		} else {
			e.withdraw(r, reason)
		}
	case moving, complete:
	}
}

// withdraw frees an announced send from its buffer. The receiver may have
// matched or probed it already, and must then get it whole, so a copy takes its place.
func (e *engine) withdraw(r *request, reason error) {
	// While the lock is released, a stand-in takes the replies, and the request itself cannot end.
	standIn := &request{
		engine: e, comm: r.comm, sending: true, stage: announced, buf: r.buf,
		envelope: r.envelope, size: r.size, peer: r.peer, id: r.id, left: r.left,
	}
	e.transfers.Replace(r.id, standIn)
	if m := r.message; m != nil {
		m.send, r.message = standIn, nil
	}
	r.stage = moving
	e.mu.Unlock()
	clone := bytes.Clone(r.buf)
	e.mu.Lock()

	switch standIn.stage {
	case announced:
		standIn.buf, standIn.withdrawn = clone, true
		if l := r.peer.link; l != nil {
			l.retractAddresses()
			l.say(&wire.Control{Kind: wire.Withdraw, Send: standIn.id})
		}
		r.end(reason)
	case complete:
		r.end(standIn.failure)
	default:
		standIn.standsFor = r
	}
}
