package btl

import (
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
)

const (
	// maxUnsignalled is the most work requests in a row that ask for no completion.
	maxUnsignalled = 64
	// gatherFrom is the payload from which a gather list is cheaper than a copy.
	gatherFrom = 256
)

var zeroWord [wire.WordSize]byte

// A sendQueue keeps count of a queue pair's work requests. They are numbered
// from 1, and a completion retires all up to its own.
type sendQueue struct {
	posted, signalled, retired verbs.WorkID
	pending                    store.Queue[pendingWork]
	staged                     int // slots held
}

// pendingWork is what a signalled request holds until it completes.
type pendingWork struct {
	id    verbs.WorkID
	slot  verbs.Segment
	piece *piece
}

func (l *link) hasSendRoom() bool {
	return l.err == nil && int(l.posted-l.retired) < l.granted.SendDepth
}

// hasCredit reports whether a receive is posted at the peer for this end to
// use. The last one is used only by a record that returns a credit, so that the
// peer can always answer, and the two ends are never both without.
func (l *link) hasCredit() bool { return l.credits > 1 || l.credits == 1 && l.owed > 0 }

func (l *link) grantDue() bool { return l.owed >= l.grantAt || l.in.Due() }

// returnRoom tells the peer of free receives and ring space, if no record has done so for a while.
func (l *link) returnRoom() {
	if l.grantDue() && (!l.open || !l.postGrant()) {
		l.block()
	}
}

// spendCredit returns the grant for a record that uses a receive.
func (l *link) spendCredit() wire.Grant {
	grant := wire.NewGrant(l.owed, l.in.Return())
	l.credits, l.owed = l.credits-1, 0
	return grant
}

// postGrant sends a grant with no record, and reports whether there was room.
func (l *link) postGrant() bool {
	if !l.hasSendRoom() || !l.hasCredit() {
		return false
	}
	buffer, slot, ok := l.bufferFor(wire.WordSize)
	if ok {
		buffer.Bytes = wire.AppendGrant(buffer.Bytes[:0], l.spendCredit())
		l.submit(verbs.Work{Op: verbs.OpSend, Inline: slot.Bytes == nil, Local: l.device.gather(buffer)}, pendingWork{slot: slot})
	}
	return ok
}

// post sends a record in one work request, and reports whether there was room.
// In a ring a zero word comes before it; in a send its grant comes after it.
func (l *link) post(h wire.Header, c *wire.Control, payload []byte) bool {
	if !l.hasSendRoom() || !l.hasCredit() {
		return false
	}
	work, lead, start, size := verbs.Work{Op: verbs.OpSend}, 0, 0, h.Span()
	if l.out.Active() {
		first, end, ok := l.out.Place(h)
		if !ok {
			return false
		}
		lead, start, size = wire.WordSize, first, end-first
		work.Op, work.Remote = verbs.OpWriteImm, l.outAt.Add(start-lead)
	}
	buffer, slot, ok := l.bufferFor(size + wire.WordSize)
	if !ok {
		return false
	}
	work.Inline = slot.Bytes == nil

	buffer.Bytes = buffer.Bytes[:lead+size]
	wire.PutTail(buffer.Bytes, h, c)
	if l.out.Active() {
		l.out.Advance(start)
		work.Imm = uint32(l.spendCredit())
	} else {
		buffer.Bytes = wire.AppendGrant(buffer.Bytes, l.spendCredit())
	}
	if work.Inline && len(payload) >= gatherFrom && l.granted.Gather >= 3 {
		tail := verbs.Segment{Bytes: buffer.Bytes[lead+len(payload):]}
		work.Local = l.device.gather(verbs.Segment{Bytes: zeroWord[:lead]}, verbs.Segment{Bytes: payload}, tail)
	} else {
		clear(buffer.Bytes[:lead])
		copy(buffer.Bytes[lead:], payload)
		work.Local = l.device.gather(buffer)
	}
	l.wentInline = work.Inline
	l.submit(work, pendingWork{slot: slot})
	return true
}

// bufferFor returns where to put size bytes together: the device's scratch
// buffer if they can go inline, and otherwise a staging slot.
func (l *link) bufferFor(size int) (buffer, slot verbs.Segment, ok bool) {
	if size <= l.inline {
		return verbs.Segment{Bytes: l.device.scratch}, slot, true
	}
	if l.staged >= l.device.plan.slotsPerLink {
		return buffer, slot, false
	}
	if slot, ok = l.device.takeSlot(); ok {
		l.staged++
	}
	return slot, slot, ok
}

// submit posts a work request, for which there is room.
func (l *link) submit(work verbs.Work, holds pendingWork) {
	l.posted++
	work.ID, holds.id = l.posted, l.posted
	due := int(l.posted-l.signalled) >= min(l.granted.SendDepth/2, maxUnsignalled)
	if work.Signal = work.Signal || due || holds.slot.Bytes != nil; work.Signal {
		l.signalled = l.posted
		l.pending.Push(holds)
	}
	if err := l.device.post(l.qp, work); err != nil {
		l.fail(err)
	}
}

// onSent handles the completion of a signalled request.
func (l *link) onSent(id verbs.WorkID) {
	l.retired = id
	for l.pending.Len() > 0 && l.pending.At(0).id <= id {
		work := l.pending.Pop()
		l.returnSlot(work.slot)
		if p := work.piece; p != nil {
			p.request.account(p.length)
			l.engine.freePiece(p)
		}
	}
	if !l.open {
		l.prove(nil)
	}
}

// abandonWork frees what the requests of a closed queue pair hold.
func (l *link) abandonWork() {
	for l.pending.Len() > 0 {
		work := l.pending.Pop()
		l.returnSlot(work.slot)
		if work.piece != nil {
			l.engine.freePiece(work.piece)
		}
	}
}

func (l *link) returnSlot(slot verbs.Segment) {
	if slot.Bytes != nil {
		l.staged--
		l.device.slots = append(l.device.slots, slot)
	}
}
