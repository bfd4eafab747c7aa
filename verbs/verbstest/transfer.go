package verbstest

import (
	"bytes"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

// Sizes lie on both sides of a word, a cache line, the MTU and a page.
var sizes = []int{1, 7, 8, 9, 63, 64, 65, 1023, 1024, 1025, 4096, 4097, 40_000}

const room = 40_100 // for any of the sizes at a small offset

func testSend(r *rig) {
	a, b := r.pair()
	inbox := r.b.alloc(room)
	r.eachMemory(func(target func(*side, int) *verbs.Region) {
		source := target(r.a, room)
		copy(source.Bytes, pattern(1, room))
		for _, n := range sizes {
			b.expect(verbs.WorkID(n), inbox.Segment(5, n+n%2)) // an exact fit, or one byte more
			a.do(verbs.Work{Op: verbs.OpSend, Local: part(source, 3, n)})
			b.awaitRecv(verbs.WorkID(n), n)
			r.holdsOnly(inbox.Bytes, 5, source.Bytes[3:3+n])
		}
	})
}

func testWrite(r *rig) {
	a, b := r.pair()
	source := r.a.register(pattern(2, room), verbs.Source)
	r.eachMemory(func(target func(*side, int) *verbs.Region) {
		dest := target(r.b, room)
		for _, n := range sizes {
			for _, at := range []int{n % 8, room - n} {
				a.do(verbs.Work{Op: verbs.OpWrite, Local: part(source, 3, n), Remote: dest.Start.Add(at)})
				a.flush(b)
				r.holdsOnly(dest.Bytes, at, source.Bytes[3:3+n])
			}
		}
	})
}

func testWriteImm(r *rig) {
	if !r.a.attrs.Immediate {
		r.Skip("the device has no immediate data")
	}
	a, b := r.pair()
	source, inbox := r.a.filled(pattern(3, room)), r.b.alloc(64)
	r.eachMemory(func(target func(*side, int) *verbs.Region) {
		dest := target(r.b, room)
		for _, n := range sizes {
			imm := 0xf1e2d3c4 + uint32(n)
			b.expect(verbs.WorkID(n), whole(inbox))
			a.do(verbs.Work{Op: verbs.OpWriteImm, Imm: imm, Local: part(source, 0, n), Remote: dest.Start.Add(9)})
			b.awaitImm(verbs.WorkID(n), imm)
			r.holdsOnly(dest.Bytes, 9, source.Bytes[:n])
			r.holdsOnly(inbox.Bytes, 0, nil)
		}
	})
}

func testRead(r *rig) {
	a, b := r.pair()
	r.eachMemory(func(target func(*side, int) *verbs.Region) {
		dest, source := target(r.a, room), target(r.b, room)
		copy(source.Bytes, pattern(4, room))
		for _, n := range sizes {
			a.do(verbs.Work{Op: verbs.OpRead, Local: part(dest, 5, n), Remote: source.Start.Add(room - n)})
			r.holdsOnly(dest.Bytes, 5, source.Bytes[room-n:])
		}
	})
	require.Empty(r, b.received)
}

func testZeroLengths(r *rig) {
	a, b := r.pair()
	source, inbox := r.a.filled(pattern(5, 8)), r.b.alloc(8)
	a.post()
	require.NoError(r, b.PostRecv(nil))
	for _, nothing := range [][]verbs.Segment{nil, part(source, 0, 0)} {
		a.do(verbs.Work{Op: verbs.OpWrite, Local: nothing})
		b.expect(0, whole(inbox))
		a.do(verbs.Work{Op: verbs.OpSend, Local: nothing})
		b.awaitRecv(0, 0)
		if r.a.attrs.Immediate {
			b.expect(1, whole(inbox))
			a.do(verbs.Work{Op: verbs.OpWriteImm, Local: nothing})
			b.awaitImm(1, 0)
		}
	}
	r.holdsOnly(inbox.Bytes, 0, nil)
}

// carry moves local from a to b with each kind of request that pushes data.
// afterPost runs as soon as Post has returned.
func (r *rig) carry(a, b *end, inline bool, local func() []verbs.Segment, afterPost func([]verbs.Segment)) {
	r.Helper()
	for _, op := range []verbs.Op{verbs.OpSend, verbs.OpWrite, verbs.OpWriteImm} {
		if op == verbs.OpWriteImm && !r.a.attrs.Immediate {
			continue
		}
		w := verbs.Work{ID: 1, Op: op, Signal: true, Inline: inline, Imm: 2, Local: local()}
		var want []byte
		for _, segment := range w.Local {
			want = append(want, segment.Bytes...)
		}
		dest := r.b.alloc(len(want) + 1)
		w.Remote = dest.Start
		if op != verbs.OpWrite {
			b.expect(3, dest.Segment(0, len(want)))
		}
		a.post(w)
		afterPost(w.Local)
		a.awaitSent(w)
		switch op {
		case verbs.OpSend:
			b.awaitRecv(3, len(want))
		case verbs.OpWriteImm:
			b.awaitImm(3, w.Imm)
		default:
			a.flush(b)
		}
		r.holdsOnly(dest.Bytes, 0, want)
		require.NoError(r, dest.Close())
	}
}

func (r *rig) carryRegistered(a, b *end, local []verbs.Segment) {
	r.Helper()
	r.carry(a, b, false, func() []verbs.Segment { return local }, func([]verbs.Segment) {})
}

func testGather(r *rig) {
	size := usual
	size.Gather = 30
	a, b := r.pairOf(size, nil)
	regions := []*verbs.Region{r.a.filled(pattern(6, room)), r.a.register(pattern(7, room), verbs.Source)}
	var local []verbs.Segment
	for i := range min(a.Granted().Gather, size.Gather) {
		local = append(local, regions[i%2].Segment(room/2-97*i, sizes[(5*i+1)%(len(sizes)-1)]))
	}
	r.carryRegistered(a, b, local)
}

func testInline(r *rig) {
	for _, asked := range []int{usual.Inline, -1} {
		size := usual
		size.Inline = asked
		a, b := r.pairOf(size, nil)
		granted := a.Granted()
		if granted.Inline == 0 {
			r.Skip("the device grants no inline data")
		}
		for _, n := range []int{1, min(granted.Inline, r.a.attrs.MaxMessage)} {
			unregistered := func() (local []verbs.Segment) {
				for piece := range slices.Chunk(pattern(n, n), n/min(granted.Gather, size.Gather)+1) {
					local = append(local, verbs.Segment{Bytes: bytes.Clone(piece)})
				}
				return local
			}
			r.carry(a, b, true, unregistered, func(local []verbs.Segment) {
				for _, segment := range local {
					clear(segment.Bytes)
				}
			})
		}
	}
}

func testReadOnlySource(r *rig) {
	mapping, err := unix.Mmap(-1, 0, room, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(r, err)
	copy(mapping, pattern(8, room))
	require.NoError(r, unix.Mprotect(mapping, unix.PROT_READ))

	a, b := r.pair()
	source := r.a.register(mapping, verbs.Source)
	r.a.regions = append(r.a.regions, func() error { return unix.Munmap(mapping) })
	r.carryRegistered(a, b, part(source, 0, room))
}

// Large transfers outgrow any ring or socket buffer under the device.
func testLarge(r *rig) {
	n := min(r.a.attrs.MaxMessage, 6<<20+3)
	if limit := r.a.attrs.Lockable; limit > 0 {
		n = min(n, limit/6)
	}
	a, b := r.pair()
	ours, theirs := r.a.register(pattern(9, n), verbs.Target), r.b.register(make([]byte, n), verbs.Target)
	r.carryRegistered(a, b, part(ours, 0, n))

	a.do(verbs.Work{Op: verbs.OpWrite, Local: part(ours, 0, n), Remote: theirs.Start})
	clear(ours.Bytes) // the completion freed it
	a.do(verbs.Work{Op: verbs.OpRead, Local: part(ours, 0, n), Remote: theirs.Start})
	r.same(pattern(9, n), ours.Bytes)
}
