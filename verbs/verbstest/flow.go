package verbstest

import (
	"math/rand/v2"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
)

const (
	flowMessages = 200
	flowSlot     = 6000 // bytes of the longest message
)

// A flow streams messages of mixed kinds and sizes one way, as fast as the
// queues allow, and checks every completion and every byte. Message i takes
// receive i, and lands in that receive's slot of the inbox.
type flow struct {
	from, to      *end
	source, inbox *verbs.Region
	slots         int
	random        *rand.Rand

	messages          []verbs.Work // the request that carries each one's bytes
	arrived           int
	waiting           []verbs.Work // not yet posted
	signalled         []verbs.Work // posted, and not yet completed
	posted, completed verbs.WorkID // requests so far, which is also the last one's ID
}

func newFlow(from, to *end) *flow {
	slots := min(to.Granted().RecvDepth, 2*usual.RecvDepth)
	seed := len(from.side.regions)
	f := &flow{
		from: from, to: to, slots: slots, random: rand.New(rand.NewPCG(uint64(seed), 0)),
		source: from.side.filled(pattern(seed, flowSlot+flowMessages)), inbox: to.side.alloc(slots * flowSlot),
	}
	for range slots {
		f.offer()
	}
	return f
}

// run drives flows together to their ends.
func (r *rig) run(flows ...*flow) {
	r.Helper()
	r.until("the streams to finish", func() bool {
		finished := true
		for _, f := range flows {
			f.receive()
			f.send()
			finished = finished && f.arrived == flowMessages && f.completed == f.posted
		}
		return finished
	})
}

func (f *flow) slot(message int) int { return message % f.slots * flowSlot }

// offer posts the next message's receive, and then queues the message.
func (f *flow) offer() {
	i := len(f.messages)
	if i == flowMessages {
		return
	}
	f.to.expect(verbs.WorkID(i), f.inbox.Segment(f.slot(i), flowSlot))

	ops := []verbs.Op{verbs.OpSend, verbs.OpWrite}
	if f.from.side.attrs.Immediate {
		ops = append(ops, verbs.OpWriteImm)
	}
	n := 1 + f.random.IntN(flowSlot>>f.random.IntN(10))
	w := verbs.Work{
		Op: ops[f.random.IntN(len(ops))], Inline: n <= f.from.Granted().Inline && i%2 == 0, Imm: f.random.Uint32(),
		Local: part(f.source, i, n), Remote: f.inbox.Start.Add(f.slot(i)),
	}
	f.messages = append(f.messages, w)
	f.waiting = append(f.waiting, w)
	if w.Op == verbs.OpWrite {
		f.waiting = append(f.waiting, verbs.Work{Op: verbs.OpSend})
	}
}

func (f *flow) send() {
	for len(f.from.sent) > 0 {
		c := pop(&f.from.sent)
		require.NotEmpty(f.from.side.rig, f.signalled, "a completion that nobody asked for: %+v", c)
		w := pop(&f.signalled)
		require.Equal(f.from.side.rig, verbs.Work{ID: w.ID, Op: w.Op}, verbs.Work{ID: c.ID, Op: c.Op})
		f.completed = c.ID
	}
	var batch []verbs.Work
	for free := f.from.Granted().SendDepth - int(f.posted-f.completed); free > 0 && len(f.waiting) > 0; free-- {
		w := pop(&f.waiting)
		f.posted++
		w.ID = f.posted
		last := len(f.waiting) == 0 && len(f.messages) == flowMessages
		if w.Signal = free == 1 || last || f.random.IntN(5) == 0; w.Signal {
			f.signalled = append(f.signalled, w)
		}
		batch = append(batch, w)
	}
	if len(batch) > 0 {
		f.from.post(batch...)
	}
}

func (f *flow) receive() {
	for len(f.to.received) > 0 {
		c, id, w := pop(&f.to.received), verbs.WorkID(f.arrived), f.messages[f.arrived]
		switch w.Op {
		case verbs.OpSend:
			f.to.requireRecv(c, id, len(w.Local[0].Bytes))
		case verbs.OpWriteImm:
			f.to.requireImm(c, id, w.Imm)
		default:
			f.to.requireRecv(c, id, 0)
		}
		f.to.side.rig.holdsOnly(f.inbox.Segment(f.slot(f.arrived), flowSlot).Bytes, 0, w.Local[0].Bytes)
		f.arrived++
		f.offer()
	}
}
