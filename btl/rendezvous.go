package btl

import (
	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/regcache"
)

// A large message is announced, which pins nothing. After the match the receiver
// offers its buffer piece by piece, and the sender writes each piece there:
//
//	Announce →   ← Offer   RDMA write →   Written →
//
// An end that cannot register a piece at once has it sent as Fragments, through
// the link's own buffers. So neither ever waits for lockable memory.
// direct.go has the shortcut for peers that reach each other's memory.

const sparePieces = 1024

// rendezvous is a link's share of that protocol.
type rendezvous struct {
	announcements map[wire.ID]*message // unmatched, by the sender's id
	confirming    store.Queue[confirmation]
	overtakers    map[match.Key]uint64 // while any is confirming: the latest message that each pattern has matched for good
	wanted        store.Queue[*piece]  // of receives, not yet offered
	offeredBytes  int                  // registered, and not yet written
	asked         store.Queue[*piece]  // of sends, to register or to copy
	outgoing      store.Queue[*piece]  // of sends, ready to go
	hasChore      bool
}

// A piece is the part of a transfer's buffer that one step deals with.
type piece struct {
	request        *request
	offset, length int
	mode           wire.Mode
	id             wire.ID      // the receiver's name for it
	remote         verbs.Remote // of offset, at the peer
	epoch          uint64       // in which remote is valid
	lease          regcache.Lease
	leased         int
}

func (e *engine) newPiece(r *request, offset, length int) *piece {
	p := e.pieces.Get()
	if p == nil {
		p = new(piece)
	}
	p.request, p.offset, p.length = r, offset, length
	return p
}

func (e *engine) freePiece(p *piece) {
	p.lease.Release()
	*p = piece{}
	e.pieces.Put(p, sparePieces)
}

func (p *piece) bytes() []byte { return p.request.buf[p.offset:][:p.length] }

func (p *piece) advance(n int) {
	p.offset, p.length, p.remote = p.offset+n, p.length-n, p.remote.Add(n)
}

// announce starts a send's rendezvous, and reports whether there was room.
func (l *link) announce(r *request) bool {
	if l.controls.Len() > 0 {
		return false // one of them may withdraw an earlier send that had the same id
	}
	r.startTransfer(l.peer, announced)
	a := wire.Control{Kind: wire.Announce, Context: r.envelope.Context, Tag: r.envelope.Tag, Length: r.size, Send: r.id}
	if l.direct != nil && r.size > 0 {
		l.expose(&a, r.buf, l.peer.announced == 0)
		a.Serial = l.epoch
	}
	if !l.emit(wire.WithControl(0), &a, nil) {
		l.engine.transfers.Remove(r.id)
		r.stage = queued
		return false
	}
	r.left = r.size
	l.peer.announced++
	l.device.sent.Rendezvous++
	return true
}

// accept starts to bring an announced message into the receive that matched it.
func (l *link) accept(r *request, envelope match.Key, a *wire.Control) {
	r.bind(envelope, a.Length)
	r.sendID, r.left = a.Send, len(r.buf)
	if unwanted := a.Length - r.left; unwanted > 0 || r.left == 0 {
		l.say(&wire.Control{Kind: wire.Taken, Send: a.Send, Length: unwanted})
	}
	if r.left == 0 {
		r.end(nil)
		return
	}
	r.startTransfer(l.peer, moving)
	switch p := l.engine.newPiece(r, 0, r.left); {
	case l.canRead(a):
		l.fetch(p, a)
	case l.direct != nil || p.length <= l.maxPayload:
		l.offer(p, &wire.Control{Mode: wire.Copy})
	default:
		l.wanted.Push(p)
		l.addChore()
	}
}

// offer asks the sender for a piece. c says how it may come.
func (l *link) offer(p *piece, c *wire.Control) {
	p.id = l.engine.offers.Add(p)
	c.Kind, c.Send, c.Piece, c.Offset, c.Length = wire.Offer, p.request.sendID, p.id, p.offset, p.length
	l.say(c)
}

// send returns the announced send that the peer names, or nil.
func (l *link) send(id wire.ID) *request {
	if r := l.engine.transfers.Get(id); r != nil && r.sending && r.peer == l.peer {
		return r
	}
	return nil
}

func (l *link) onOffer(c *wire.Control) bool {
	r := l.send(c.Send)
	if r == nil || c.Offset < 0 || c.Length == 0 || c.Length > r.size-c.Offset {
		return false
	}
	if c.Serial != 0 && !l.claimOffer(c) {
		return true
	}
	r.stage = moving
	p := l.engine.newPiece(r, c.Offset, c.Length)
	p.id, p.mode, p.remote = c.Piece, c.Mode, c.Remote()
	if p.mode == wire.Copy {
		l.dispatch(p)
	} else {
		l.asked.Push(p)
		l.addChore()
	}
	return true
}

func (l *link) dispatch(p *piece) {
	l.outgoing.Push(p)
	l.block()
}

// sendPiece sends the first outgoing piece, or a fragment of it, and reports whether there was room.
func (l *link) sendPiece() bool {
	p := *l.outgoing.At(0)
	if p.mode != wire.Copy {
		if !l.hasSendRoom() {
			return false
		}
		l.outgoing.Pop()
		l.submit(verbs.Work{Op: verbs.OpWrite, Signal: true, Local: l.device.gather(p.lease.Segment()), Remote: p.remote}, pendingWork{piece: p})
		l.say(&wire.Control{Kind: wire.Written, Piece: p.id, Length: p.length})
		return true
	}
	n := min(p.length, l.maxPayload)
	if !l.emit(wire.WithControl(n), &wire.Control{Kind: wire.Fragment, Piece: p.id}, p.bytes()[:n]) {
		return false
	}
	p.request.account(n)
	if p.advance(n); p.length == 0 {
		l.engine.freePiece(l.outgoing.Pop())
	}
	return true
}

// onArrival accounts for the next n bytes of an offered piece, which are in fragment or in place already.
func (l *link) onArrival(id wire.ID, n int, fragment []byte) bool {
	e := l.engine
	p := e.offers.Get(id)
	if p == nil || p.request.peer != l.peer || n > p.length {
		return false
	}
	r := p.request
	copy(p.bytes(), fragment)
	if p.advance(n); p.length == 0 {
		l.offeredBytes -= p.leased
		e.offers.Remove(id)
		e.freePiece(p)
		if l.wanted.Len() > 0 {
			l.addChore()
		}
	}
	r.account(n)
	return true
}

func (l *link) onTaken(c *wire.Control) bool {
	r := l.send(c.Send)
	if r == nil || c.Length > r.left {
		return false
	}
	r.account(c.Length)
	return true
}

func (l *link) onRefuse(c *wire.Control) bool {
	r := l.send(c.Send)
	if r == nil || r.stage != announced {
		return false
	}
	r.refused(l.engine.blamed(l.peer, c))
	return true
}

// refused ends an announced send that no receive will match.
func (r *request) refused(failure error) {
	r.peer.undelivered = r.peer.undelivered || !r.withdrawn && r.comm.closed == nil
	r.endTransfer(failure)
}

// register is the chore of a link whose device moves the data. It does one piece
// at a time, so that the first is on its way while the next is registered.
func (l *link) register() {
	if l.asked.Len() > 0 {
		p := l.asked.Pop()
		if !l.lease(p, verbs.Source) {
			p.mode = wire.Copy
		}
		l.dispatch(p)
	} else if l.mayOffer() {
		rest := *l.wanted.At(0)
		p := l.engine.newPiece(rest.request, rest.offset, min(rest.length, l.device.plan.pieceSize, l.far.MaxWrite))
		if rest.advance(p.length); rest.length == 0 {
			l.engine.freePiece(l.wanted.Pop())
		}
		offer := wire.Control{Mode: wire.Copy}
		if l.lease(p, verbs.Target) {
			offer.Mode, p.leased = wire.Reach, p.length
			offer.SetRemote(p.lease.Remote())
			l.offeredBytes += p.leased
		}
		l.offer(p, &offer)
	}
	if l.asked.Len() > 0 || l.mayOffer() {
		l.addChore()
	}
}

func (l *link) mayOffer() bool { return l.wanted.Len() > 0 && l.offeredBytes < l.device.plan.window }

// lease registers a piece, with the lock released, and reports whether that worked.
func (l *link) lease(p *piece, use verbs.Access) bool {
	buf := p.bytes()
	l.engine.mu.Unlock()
	lease, err := l.device.cache.Acquire(buf, use)
	if err != nil {
		l.device.warnOfLockedMemory(err)
	}
	l.engine.mu.Lock()
	p.lease = lease
	return err == nil
}

// abandonTransfers ends every transfer of a link whose queue pair is closed.
func (l *link) abandonTransfers(reason error) {
	e := l.engine
	for _, queue := range []*store.Queue[*piece]{&l.wanted, &l.asked, &l.outgoing, &l.matched, &l.reading} {
		for queue.Len() > 0 {
			e.freePiece(queue.Pop())
		}
	}
	if l.peer.link != l {
		return // it was never used
	}
	for p := range e.offers.All() {
		if p.request.peer == l.peer {
			e.offers.Remove(p.id)
			e.freePiece(p)
		}
	}
	for r := range e.transfers.All() {
		if r.peer == l.peer {
			l.peer.undelivered = l.peer.undelivered || r.sending && !r.withdrawn
			r.endTransfer(reason)
		}
	}
}
