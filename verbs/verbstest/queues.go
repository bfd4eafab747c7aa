package verbstest

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
)

// One completion frees the places of all requests before it.
func testSelectiveSignalling(r *rig) {
	a, b := r.pair()
	depth := a.Granted().SendDepth
	source, dest := r.a.filled(pattern(1, 3*depth)), r.b.alloc(3*depth)
	for i := range 3 * depth {
		w := verbs.Work{ID: verbs.WorkID(i), Op: verbs.OpWrite, Local: part(source, i, 1), Remote: dest.Start.Add(i)}
		w.Signal = i%depth == depth-1
		a.post(w)
		if w.Signal {
			a.awaitSent(w)
		}
	}
	a.flush(b)
	r.same(source.Bytes, dest.Bytes)
	r.settle()
	require.Empty(r, a.sent)
	require.Empty(r, b.received)
}

// Every queue of several connections fills up before anyone polls.
func testFullQueues(r *rig) {
	size := verbs.Capacity{SendDepth: 200, RecvDepth: 200, Gather: 1}
	var checks []func()
	fill := func(from, to *end) {
		sends, receives := from.Granted().SendDepth, to.Granted().RecvDepth
		source, inbox := from.side.filled(pattern(len(checks), sends)), to.side.alloc(max(sends, receives))
		for i := range receives {
			to.expect(verbs.WorkID(i), inbox.Segment(i, 1))
		}
		batch := make([]verbs.Work, sends)
		for i := range batch {
			batch[i] = verbs.Work{ID: verbs.WorkID(i), Op: verbs.OpSend, Signal: true, Local: part(source, i, 1), Remote: inbox.Start.Add(i)}
			if i < sends-receives {
				batch[i].Op = verbs.OpWrite
				batch[i].Local = nil
			}
		}
		from.post(batch...)
		checks = append(checks, func() {
			arrivals := min(sends, receives)
			for _, w := range batch {
				from.awaitSent(w)
			}
			for i := range arrivals {
				to.awaitRecv(verbs.WorkID(i), 1)
			}
			r.same(source.Bytes[sends-arrivals:], inbox.Bytes[:arrivals])
		})
	}
	for range 3 {
		a, b := r.pairOf(size, nil)
		fill(a, b)
		fill(b, a)
	}
	for _, check := range checks {
		check()
	}
}

// A short request does not overtake a long one, whichever memory each uses.
func testEffectsInOrder(r *rig) {
	a, b := r.pair()
	source, copied, inbox := r.a.filled(pattern(2, room+8)), r.a.alloc(room), r.b.alloc(8)
	long := verbs.Work{Op: verbs.OpWrite, Local: part(source, 0, room)}
	r.eachMemory(func(target func(*side, int) *verbs.Region) {
		dest := target(r.b, room)
		long.Remote = dest.Start

		a.post(long)
		a.do(verbs.Work{Op: verbs.OpWrite, Local: part(source, room, 8), Remote: dest.Start.Add(room - 8)})
		a.flush(b)
		r.holdsOnly(dest.Bytes, 0, slices.Concat(source.Bytes[:room-8], source.Bytes[room:]))

		a.post(long)
		a.do(verbs.Work{Op: verbs.OpRead, Local: part(copied, 0, room), Remote: dest.Start})
		r.holdsOnly(copied.Bytes, 0, source.Bytes[:room])
		clear(dest.Bytes)

		notice := verbs.Work{ID: 1, Op: verbs.OpSend, Signal: true}
		b.expect(2, whole(inbox))
		a.post(long, notice)
		b.awaitRecv(2, 0)
		r.holdsOnly(dest.Bytes, 0, source.Bytes[:room])
		a.awaitSent(notice)
	})
}

func (r *rig) bothWays(size verbs.Capacity) []*flow {
	a, b := r.pairOf(size, nil)
	return []*flow{newFlow(a, b), newFlow(b, a)}
}

func testBothDirections(r *rig) { r.run(r.bothWays(usual)...) }

func testSmallestQueues(r *rig) {
	r.run(r.bothWays(verbs.Capacity{SendDepth: 1, RecvDepth: 3, Gather: 1})...)
}

func testSeveralConnections(r *rig) {
	var flows []*flow
	for range 4 {
		flows = append(flows, r.bothWays(usual)...)
	}
	r.run(flows...)
}

func (s *side) sharedQueue(depth int) verbs.SharedQueue {
	if s.attrs.SharedDepth == 0 {
		s.rig.Skip("the device has no shared queues")
	}
	queue, err := s.NewSharedQueue(depth)
	require.NoError(s.rig, err)
	s.queues = append(s.queues, queue.Close)
	require.GreaterOrEqual(s.rig, queue.Depth(), depth)
	return queue
}

// Three connections send to an empty queue, which then gets two receives at a time.
func testSharedQueue(r *rig) {
	const connections, each, length = 3, 4, 1500
	queue := r.b.sharedQueue(4)
	inbox, written := r.b.alloc(connections*each*length), r.b.alloc(connections*length)
	var senders, receivers []*end
	var batches [][]verbs.Work
	for i := range connections {
		a, b := r.pairOf(usual, queue)
		source := r.a.filled(pattern(i, each*length))
		batch := make([]verbs.Work, each)
		for j := range batch {
			batch[j] = verbs.Work{ID: verbs.WorkID(j), Op: verbs.OpSend, Signal: true, Local: part(source, j*length, length)}
		}
		if r.a.attrs.Immediate {
			batch[1].Op, batch[1].Imm, batch[1].Remote = verbs.OpWriteImm, uint32(i), written.Start.Add(i*length)
		}
		a.post(batch...)
		senders, receivers, batches = append(senders, a), append(receivers, b), append(batches, batch)
	}
	arrivals := func() (n int) {
		for _, b := range receivers {
			n += len(b.received)
		}
		return n
	}
	r.settle()
	require.Zero(r, arrivals())

	for id := 0; id < connections*each; id += 2 {
		require.NoError(r, queue.PostRecv([]verbs.Receive{
			{ID: verbs.WorkID(id), Buffer: inbox.Segment(id*length, length)},
			{ID: verbs.WorkID(id + 1), Buffer: inbox.Segment((id+1)*length, length)},
		}))
		r.until("the senders to retry", func() bool { return arrivals() == id+2 })
	}
	taken := map[verbs.WorkID]bool{}
	for i, b := range receivers {
		for _, w := range batches[i] {
			senders[i].awaitSent(w)
			c := pop(&b.received)
			taken[c.ID] = true
			landed := inbox.Segment(int(c.ID)*length, length)
			if w.Op == verbs.OpSend {
				b.requireRecv(c, c.ID, length)
			} else {
				b.requireImm(c, c.ID, w.Imm)
				landed = written.Segment(i*length, length)
			}
			r.same(w.Local[0].Bytes, landed.Bytes)
		}
	}
	require.Len(r, taken, connections*each)
}

// A queue pair closes with a message under way. Its receive completes, or serves another.
func testSharedQueueOutlivesQP(r *rig) {
	const receives = 3
	queue := r.b.sharedQueue(receives)
	source, inbox := r.a.filled(pattern(3, room)), r.b.alloc(receives*room)
	for id := range receives {
		require.NoError(r, queue.PostRecv([]verbs.Receive{{ID: verbs.WorkID(id), Buffer: inbox.Segment(id*room, room)}}))
	}
	lostA, lostB := r.pairOf(usual, queue)
	a, b := r.pairOf(usual, queue)
	lostA.mayFail, lostB.mayFail = true, true
	returned := func() (ids []verbs.WorkID) {
		for _, c := range slices.Concat(lostB.received, lostB.failures, b.received) {
			if c.Op != verbs.OpEvent {
				ids = append(ids, c.ID)
			}
		}
		return ids
	}

	lostA.post(verbs.Work{Op: verbs.OpSend, Signal: true, Local: part(source, 0, room)})
	r.a.poll()
	r.b.poll()
	require.NoError(r, lostB.close())
	require.NoError(r, lostA.close())
	for r.settle(); len(returned()) < receives; {
		before := len(returned())
		a.post(verbs.Work{Op: verbs.OpSend, Signal: true})
		r.until("every receive to come back", func() bool { return len(returned()) > before })
	}
	require.ElementsMatch(r, []verbs.WorkID{0, 1, 2}, returned())
}
