package model

import (
	"sync/atomic"
	"time"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

const (
	mostPieces = 3                      // of one write
	retryTime  = 100 * time.Microsecond // after which a backlog moves on with no call to Poll
	startsSize = 32 << 10
)

// A piece is a request on the wire. Only the last piece of the caller's request
// is signalled, and it always is, so that the model learns how far the wire has got.
type piece struct {
	verbs.Work
	due uint64 // the poll that it waits for
}

// startOf is where a device that scatters publishes the first address under key.
// Keys may share a word, which at worst lets part of a bad write land.
func startOf(starts []byte, key verbs.Key) *atomic.Uint64 {
	return mem.Word(starts, int(key%(startsSize/8))*8)
}

// enqueue adds request number to the backlog. If the peer scatters, the end of
// a write lands first, and the rest some time later.
func (q *queuePair) enqueue(w verbs.Work, number int) {
	w.ID, w.Signal = verbs.WorkID(number), true
	n := w.Len()

	// A write out of bounds must change nothing. The wire checks its key and its
	// end with the first piece, and one that starts too early is sent whole.
	isWrite := w.Op == verbs.OpWrite || w.Op == verbs.OpWriteImm
	if !isWrite || n < mostPieces || q.peer.starts == nil || w.Remote.Addr < startOf(q.peer.starts, w.Remote.Key).Load() {
		q.backlog = append(q.backlog, piece{Work: w})
		return
	}
	d := q.device
	tail := n - 1 - d.delays.IntN(min(n-2, 64))
	middle := 1 + d.delays.IntN(tail-1)
	rest := [2]verbs.Work{cut(w, 0, middle), cut(w, middle, tail)}
	last := d.delays.IntN(2)
	rest[last].Op, rest[last].Signal = w.Op, true
	due := d.polls + 1 + d.delay()
	q.backlog = append(q.backlog, piece{Work: cut(w, tail, n)}, piece{rest[1-last], due}, piece{rest[last], due + d.delay()})
}

// cut returns the bytes of w between two offsets, as a plain unsignalled write.
func cut(w verbs.Work, from, to int) verbs.Work {
	whole := w.Local
	w.Op, w.Signal, w.Local, w.Remote = verbs.OpWrite, false, nil, w.Remote.Add(from)
	for _, s := range whole {
		n := len(s.Bytes)
		if low, high := max(from, 0), min(to, n); low < high {
			w.Local = append(w.Local, verbs.Segment{Bytes: s.Bytes[low:high], Key: s.Key})
		}
		from, to = from-n, to-n
	}
	return w
}

// forward moves the backlog to the wire, in order, until a piece has to wait.
// With hurry set, that is only for room at a peer with a shared queue.
func (q *queuePair) forward(hurry bool) {
	d := q.device
	for len(q.backlog) > 0 {
		next := q.backlog[0]
		if !hurry && next.due > d.polls || !q.peer.admits(next.Op) {
			q.markBusy()
			d.forwardLater()
			return
		}
		q.backlog = q.backlog[1:]
		if err := q.wire.Post([]verbs.Work{next.Work}); err != nil {
			_ = q.fail(d.errorf("%w", err)) // Poll reports it
		}
	}
}

// forwardLater stands in for the adapter's own processor, which goes on
// whether or not anyone polls.
func (d *device) forwardLater() {
	if d.timer != nil {
		return
	}
	d.timer = time.AfterFunc(retryTime, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.timer = nil
		for _, q := range d.busy {
			q.forward(true)
		}
	})
}
