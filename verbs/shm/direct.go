package shm

import (
	"fmt"
	"sync/atomic"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// maxStep bounds the bytes copied at a stretch. The scheduler, the collector
// and a peer's Close all wait for the end of one.
const maxStep = 4 << 20

func (q *queuePair) Map(at verbs.Remote, n int) ([]byte, error) {
	if q.peer == nil {
		return nil, errNotConnected
	}
	b, err := q.peer.mapRegion(at, n)
	if err != nil {
		return nil, fmt.Errorf("shm: map %d bytes of the peer: %w", n, err)
	}
	return b, nil
}

func (q *queuePair) Asleep() *atomic.Uint32 { return q.peer.rope.asleep }

func (q *queuePair) Wake() { q.peer.rope.pull() }

func (q *queuePair) Locate(buf []byte) (at verbs.Remote, shared bool) {
	return q.device.arena.locate(buf)
}

func (q *queuePair) Carry(buf []byte, quiet bool) {
	if q.peer.process.denial.Load() == nil {
		noteTraffic(buf, quiet)
	}
}

func (q *queuePair) Reaches(at verbs.Remote) bool {
	return q.peer != nil && (isShared(at) || q.peer.process.reachable())
}

func (q *queuePair) Read(spans []verbs.Span) error  { return q.copyDirect(fromPeer, spans) }
func (q *queuePair) Write(spans []verbs.Span) error { return q.copyDirect(toPeer, spans) }

func (q *queuePair) copyDirect(way direction, spans []verbs.Span) error {
	if q.peer == nil {
		return errNotConnected
	}
	var err error
	if q.beginCopy() {
		err = q.peer.copySpans(way, spans)
	}
	q.endCopy()
	if !q.peer.isOpen() {
		err = errPeerGone
	}
	if err != nil {
		return fmt.Errorf("shm: %s the peer's memory: %w", way.verb(), err)
	}
	return nil
}

// copySpans copies spans in order. The caller is between beginCopy and endCopy.
func (p *peer) copySpans(way direction, spans []verbs.Span) error {
	for len(spans) > 0 {
		private := 0
		for private < len(spans) && !isShared(spans[private].Remote) {
			private++
		}
		var err error
		if private > 0 {
			err = p.copyPrivate(way, spans[:private])
		} else {
			err = p.copyShared(way, spans[0])
		}
		if err != nil {
			return err
		}
		spans = spans[max(private, 1):]
	}
	return nil
}

func (p *peer) copyShared(way direction, span verbs.Span) error {
	src, err := p.view(span.Remote.Addr, len(span.Local))
	if err != nil {
		return err
	}
	dst := span.Local
	if way == toPeer {
		dst, src = src, dst
	}
	for done := 0; done < len(src); done += maxStep {
		if !p.isOpen() {
			return errPeerGone
		}
		mem.Copy(dst[done:], src[done:min(done+maxStep, len(src))])
	}
	return nil
}

// copyPrivate copies spans that lie outside the peer's arena, many to a system call.
func (p *peer) copyPrivate(way direction, spans []verbs.Span) error {
	var call vectors
	for done := 0; ; { // bytes of spans[0]
		for len(spans) > 0 && done >= len(spans[0].Local) {
			done -= len(spans[0].Local)
			spans = spans[1:]
		}
		if len(spans) == 0 {
			return nil
		}
		if !p.isOpen() {
			return errPeerGone
		}
		call.fill(spans, done)
		n, err := p.process.copy(way, &call, p.rope)
		if err != nil {
			return err
		}
		done += n
	}
}
