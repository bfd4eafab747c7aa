package verbstest

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
)

// An end is a queue pair, and the completions that the test has yet to take.
type end struct {
	verbs.QP
	side  *side
	close func() error

	sent, received []verbs.Completion
	mayFail        bool // otherwise a failure ends the test
	failures       []verbs.Completion
}

func (e *end) record(c verbs.Completion) {
	switch {
	case c.Err != nil || c.Op == verbs.OpEvent:
		require.True(e.side.rig, e.mayFail, "unexpected failure: %+v", c)
		require.Error(e.side.rig, c.Err, "an event has a cause")
		e.failures = append(e.failures, c)
	case c.Op == verbs.OpRecv || c.Op == verbs.OpRecvImm:
		e.received = append(e.received, c)
	default:
		e.sent = append(e.sent, c)
	}
}

// post wipes the lists that it gave to Post, which may not keep them.
func (e *end) post(batch ...verbs.Work) {
	e.side.rig.Helper()
	batch = slices.Clone(batch)
	for i := range batch {
		batch[i].Local = slices.Clone(batch[i].Local)
	}
	require.NoError(e.side.rig, e.Post(batch))
	for _, w := range batch {
		clear(w.Local)
	}
	clear(batch)
}

// do posts one request and waits for its completion.
func (e *end) do(w verbs.Work) {
	e.side.rig.Helper()
	w.ID, w.Signal = highestID, true
	e.post(w)
	e.awaitSent(w)
}

const highestID = 1<<63 - 1

// awaitSent requires that the next completion of the send queue is w's.
func (e *end) awaitSent(w verbs.Work) {
	e.side.rig.Helper()
	c := e.next("a request to complete", &e.sent)
	require.Equal(e.side.rig, w.ID, c.ID)
	require.Equal(e.side.rig, w.Op, c.Op)
}

// expect posts a receive.
func (e *end) expect(id verbs.WorkID, buffer verbs.Segment) {
	e.side.rig.Helper()
	batch := []verbs.Receive{{ID: id, Buffer: buffer}}
	require.NoError(e.side.rig, e.PostRecv(batch))
	clear(batch)
}

// awaitRecv requires that the next arrival is a send of n bytes into receive id.
func (e *end) awaitRecv(id verbs.WorkID, n int) {
	e.side.rig.Helper()
	e.requireRecv(e.next("a send to arrive", &e.received), id, n)
}

func (e *end) requireRecv(c verbs.Completion, id verbs.WorkID, n int) {
	e.side.rig.Helper()
	require.Equal(e.side.rig, verbs.Completion{ID: id, Op: verbs.OpRecv, Bytes: n}, verbs.Completion{ID: c.ID, Op: c.Op, Bytes: c.Bytes})
}

// awaitImm requires that the next arrival is a write with imm, which took receive id.
func (e *end) awaitImm(id verbs.WorkID, imm uint32) {
	e.side.rig.Helper()
	e.requireImm(e.next("a write to arrive", &e.received), id, imm)
}

func (e *end) requireImm(c verbs.Completion, id verbs.WorkID, imm uint32) {
	e.side.rig.Helper()
	require.Equal(e.side.rig, verbs.Completion{ID: id, Op: verbs.OpRecvImm, Imm: imm}, verbs.Completion{ID: c.ID, Op: c.Op, Imm: c.Imm})
}

func (e *end) next(what string, queue *[]verbs.Completion) verbs.Completion {
	e.side.rig.Helper()
	e.side.rig.until(what, func() bool { return len(*queue) > 0 })
	return pop(queue)
}

// flush returns once e's earlier writes are in place at peer, which a later send proves.
func (e *end) flush(peer *end) {
	e.side.rig.Helper()
	peer.expect(highestID, whole(peer.side.alloc(1)))
	e.do(verbs.Work{Op: verbs.OpSend})
	peer.awaitRecv(highestID, 0)
}

func pop[T any](queue *[]T) T {
	first := (*queue)[0]
	*queue = (*queue)[1:]
	return first
}

func whole(region *verbs.Region) verbs.Segment { return region.Segment(0, len(region.Bytes)) }

// part is a gather list of one segment.
func part(region *verbs.Region, offset, n int) []verbs.Segment {
	return []verbs.Segment{region.Segment(offset, n)}
}

// pattern returns n bytes that depend on seed.
func pattern(seed, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data) // never fails
	return data
}

// same requires equal bytes, and names the first difference instead of printing them all.
func (r *rig) same(want, got []byte) {
	r.Helper()
	if bytes.Equal(want, got) {
		return
	}
	require.Equal(r, len(want), len(got), "length")
	for i := range want {
		if want[i] != got[i] {
			r.Fatalf("byte %d of %d is %#02x, not %#02x", i, len(want), got[i], want[i])
		}
	}
}

// holdsOnly requires that buf has data at offset and zeros elsewhere, and then clears it.
func (r *rig) holdsOnly(buf []byte, offset int, data []byte) {
	r.Helper()
	want := make([]byte, len(buf))
	copy(want[offset:], data)
	r.same(want, buf)
	clear(buf)
}
