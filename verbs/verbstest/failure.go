package verbstest

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
)

// mustFail posts w, and requires an error from Post or at either end: a write
// may complete before its target has checked it.
func (r *rig) mustFail(a, b *end, w verbs.Work) {
	r.Helper()
	a.mayFail, b.mayFail = true, true
	w.ID, w.Signal = 1, true
	if a.Post([]verbs.Work{w}) != nil {
		return
	}
	r.until("the request to fail", func() bool { return len(a.failures)+len(b.failures) > 0 })
	require.Empty(r, b.received)
	if w.Op == verbs.OpRead {
		require.Empty(r, a.sent)
	}
	for _, c := range a.failures {
		if c.Op != verbs.OpEvent {
			require.Equal(r, w.ID, c.ID)
			require.Contains(r, []verbs.Op{verbs.OpSend, w.Op}, c.Op)
		}
	}
	for _, c := range b.failures {
		require.Contains(r, []verbs.Op{verbs.OpRecv, verbs.OpEvent}, c.Op)
	}
	for _, e := range []*end{a, b} {
		if len(e.failures) > 0 {
			e.requireBroken()
		}
	}
}

// requireBroken requires that a harmless request fails.
func (e *end) requireBroken() {
	r := e.side.rig
	r.Helper()
	e.sent = nil
	if e.Post([]verbs.Work{{ID: 2, Op: verbs.OpWrite, Signal: true}}) != nil {
		return
	}
	isLater := func(c verbs.Completion) bool { return c.ID == 2 && c.Op != verbs.OpEvent }
	r.until("a later request to end", func() bool { return slices.ContainsFunc(slices.Concat(e.failures, e.sent), isLater) })
	require.False(r, slices.ContainsFunc(e.sent, isLater), "a request succeeded after a failure")
}

// A write or read of what the peer has not granted fails, and moves nothing.
func testForbidden(r *rig) {
	const size, n = 8192, 2000
	theirs := pattern(1, 3*size)
	granted := func() *verbs.Region { return r.b.register(theirs[size:2*size], verbs.Target) }
	allocated := r.b.filled(theirs[:size])
	revoked := func(region *verbs.Region) verbs.Remote {
		require.NoError(r, region.Close())
		return region.Start
	}
	wrongKey := func(at verbs.Remote) verbs.Remote { return verbs.Remote{Addr: at.Addr, Key: ^at.Key} }

	ours := r.a.filled(pattern(2, n))
	for _, c := range []struct {
		name  string
		place func() verbs.Remote
	}{
		{"a wrong key", func() verbs.Remote { return wrongKey(granted().Start) }},
		{"a wrong key to Alloc memory", func() verbs.Remote { return wrongKey(allocated.Start) }},
		{"one byte past the end", func() verbs.Remote { return granted().Start.Add(size - n + 1) }},
		{"past the end of Alloc memory", func() verbs.Remote { return allocated.Start.Add(1 << 20) }},
		{"one byte before the start", func() verbs.Remote { return granted().Start.Add(-1) }},
		{"an address that wraps", func() verbs.Remote { return verbs.Remote{Addr: 1<<64 - 8, Key: granted().Start.Key} }},
		{"a Source", func() verbs.Remote { return r.b.register(theirs, verbs.Source).Start }},
		{"a closed region", func() verbs.Remote { return revoked(granted()) }},
		{"closed Alloc memory", func() verbs.Remote { return revoked(r.b.alloc(size)) }},
	} {
		for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
			r.Logf("%s, op %d", c.name, op)
			a, b := r.pair()
			r.mustFail(a, b, verbs.Work{Op: op, Local: part(ours, 0, n), Remote: c.place()})
			require.NoError(r, a.close())
			require.NoError(r, b.close())
			r.same(pattern(1, 3*size), theirs)
			r.same(theirs[:size], allocated.Bytes)
			r.same(pattern(2, n), ours.Bytes)
		}
	}
	r.run(newFlow(r.pair())) // the devices live on
}

func testSendTooLong(r *rig) {
	a, b := r.pair()
	source, inbox := r.a.filled(pattern(3, 200)), r.b.alloc(200)
	b.expect(7, inbox.Segment(0, 100))
	r.mustFail(a, b, verbs.Work{Op: verbs.OpSend, Local: part(source, 0, 101)})
	r.holdsOnly(inbox.Bytes[100:], 0, nil)
}

// Once Close has returned, the peer's requests touch nothing.
func testClosedQP(r *rig) {
	source := r.a.filled(pattern(4, 64))
	r.eachMemory(func(target func(*side, int) *verbs.Region) {
		a, b := r.pair()
		a.mayFail, b.mayFail = true, true
		dest, inbox := target(r.b, 64), r.b.alloc(64)
		write := verbs.Work{Op: verbs.OpWrite, Local: part(source, 0, 64), Remote: dest.Start}
		a.do(write)
		a.flush(b)
		r.holdsOnly(dest.Bytes, 0, source.Bytes)

		b.expect(1, whole(inbox))
		require.NoError(r, b.close())
		_ = a.Post([]verbs.Work{write, {Op: verbs.OpSend, Local: write.Local}}) // may fail now, later or never
		r.settle()
		r.holdsOnly(dest.Bytes, 0, nil)
		r.holdsOnly(inbox.Bytes, 0, nil)
	})
}
