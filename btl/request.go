package btl

import (
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

// spareRequests bounds the finished requests that an engine keeps for reuse.
const spareRequests = 4096

// A stage is how far a request has come.
type stage uint8

const (
	complete   stage = iota
	posted           // a receive that waits for a message
	probing          // a probe that waits for one
	queued           // a send that waits for its link, or for room there
	announced        // a send that waits for its receive
	confirming       // a matched receive that waits for a sign of life before it offers its buffer
	moving           // the buffer is in use, and the request can no longer be cancelled
)

// A request is one send, receive or probe. The engine's lock guards it.
type request struct {
	engine     *engine
	generation uint64 // counts the times that it was recycled
	stage      stage
	sending    bool
	singleCopy bool // a send that is to be announced, though it is short
	watched    bool // watchers or done is set
	comm       *Comm
	buf        []byte
	element    int      // size in bytes, of a receive's
	unsized    *unsized // nil for most
	receive    match.Receive[request]

	envelope match.Key // of the message; a send has its destination as Source
	size     int       // of the message
	failure  error

	// While the request is in the engine's table of transfers:
	peer       *peer
	id, sendID wire.ID
	left       int      // bytes not yet accounted for
	message    *message // what a confirming receive matched, or what stands for a send to this rank
	withdrawn  bool     // it carries the copy of a cancelled send, which nobody waits for
	standsFor  *request // a send that was cancelled too late, and ends with this one

	watchers []*waiter
	done     chan struct{}
}

// unsized is a receive that brings no buffer.
type unsized struct {
	allocate func(bytes int) []byte // makes one at the match
}

var probe = unsized{allocate: func(int) []byte { return nil }}

func (r *request) isProbe() bool { return r.unsized == &probe }

// sentAtOnce stands for every send that was complete when Isend returned.
var sentAtOnce request

func (c *Comm) newRequest() *request {
	r := c.engine.requests.Get()
	if r == nil {
		r = &request{engine: c.engine}
		r.receive.Owner = r
	}
	r.comm = c
	return r
}

func (r *request) handle() Request { return Request{r, r.generation} }

// failAtOnce completes a request that was never started.
func (r *request) failAtOnce(err error) *request {
	r.failure, r.sending = err, true
	return r
}

// end completes a request, and wakes whoever waits for it.
func (r *request) end(failure error) {
	r.stage, r.failure = complete, failure
	r.engine.completed++
	if r.watched {
		r.wakeWatchers()
	}
}

func (r *request) wakeWatchers() {
	for _, w := range r.watchers {
		w.wake()
		r.engine.wokeWaiter = true
	}
	if r.done != nil {
		close(r.done)
	}
	r.watched, r.done = false, nil
}

// collect returns the outcome of a complete request, and recycles it.
func (r *request) collect() (status Status, err error) {
	if r.failure != nil {
		err, r.failure = r.failure, nil
		if lost, ok := errors.AsType[*PeerError](err); ok && lost.Rank != AnySource {
			r.engine.peer(lost.Rank).reported = true
		}
	} else if !r.sending {
		status, err = r.status()
	}
	r.unsized = nil
	r.recycle()
	return status, err
}

// isPlain reports whether a complete request is sure to have no error, and can just be recycled.
func (r *request) isPlain() bool {
	return r.failure == nil && (r.sending || r.size == len(r.buf) && divides(r.element, r.size))
}

func (r *request) recycle() {
	mem.ShowOrder()
	r.generation++
	r.buf = nil
	r.engine.requests.Put(r, spareRequests)
}

func (r *request) status() (Status, error) {
	s := Status{Source: int(r.envelope.Source), Tag: int(r.envelope.Tag), Count: len(r.buf), Bytes: len(r.buf)}
	if s.Source != NoRank {
		s.Source, _ = r.comm.rankOf(s.Source)
	}
	if r.isProbe() {
		s.Count, s.Bytes = r.size, r.size
		return s, nil
	}
	if r.element > 1 {
		s.Count /= r.element
	}
	if s.Count*r.element == r.size {
		return s, nil
	}
	if r.size > s.Bytes {
		return s, fmt.Errorf("gobtl: %w: rank %d sent %d bytes with tag %d, and the buffer holds %d; use a larger one, or RecvAlloc",
			ErrTruncated, s.Source, r.size, s.Tag, s.Bytes)
	}
	return s, fmt.Errorf("gobtl: rank %d sent %d bytes with tag %d, which is no whole number of %d-byte elements; use the same element type at both ends",
		s.Source, r.size, s.Tag, r.element)
}

// bind gives a receive its message, and cuts buf to the part that will be stored.
func (r *request) bind(envelope match.Key, size int) {
	if r.envelope, r.size = envelope, size; size != len(r.buf) || r.unsized != nil {
		r.fit()
	}
}

func (r *request) fit() {
	if r.unsized != nil {
		r.buf = r.unsized.allocate(r.size)
	}
	r.buf = r.buf[:min(r.size, len(r.buf))]
}

// startTransfer enters a request in the table of transfers.
func (r *request) startTransfer(p *peer, s stage) {
	r.peer, r.stage, r.id = p, s, r.engine.transfers.Add(r)
}

// account records that n bytes of a transfer are dealt with, and ends it with the last.
func (r *request) account(n int) {
	if r.left -= n; r.left <= 0 {
		r.endTransfer(nil)
	}
}

func (r *request) endTransfer(failure error) {
	r.engine.transfers.Remove(r.id)
	if r.message = nil; r.sending && r.peer.link != nil {
		r.peer.announced--
	}
	r.end(failure)
	if r.standsFor != nil {
		r.standsFor.end(failure)
	}
}
