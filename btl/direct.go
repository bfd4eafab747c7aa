package btl

import (
	"fmt"
	"sync/atomic"

	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
)

// Where ranks reach each other's memory, an announcement carries its buffer's
// address, and the receiver can finish alone. It offers the second half, reads
// the first, and then claims the second too, unless a waiting sender has claimed
// it first. So both processors copy when both are free.

const (
	// From these sizes on one copy beats two through the ring: if the peer has the
	// buffer mapped, or if the message follows burstBytes of others and so shares a system call.
	mappedFrom = 8 << 10
	burstFrom  = 16 << 10
	burstBytes = 32 << 10

	// From this size on half of a copy outlasts the round trip of its offer.
	shareFrom = 48 << 10

	// One turn of copying ends at either bound, so that other messages keep flowing.
	maxSpans     = 64
	maxCopyBytes = 2 << 20
)

// A board is the two words of an end that its peer can see.
type board struct {
	// epoch is raised by this end when it cancels a send. That voids every address
	// that it has announced, and the peer discards a read that ends after it.
	epoch atomic.Uint64
	_     [2*mem.CacheLine - 8]byte

	// claimed counts this end's shared offers that have an owner. They are
	// numbered from 1, and belong to whichever end raises the count to their number.
	claimed atomic.Uint64
}

// neighbour is the state of a link whose queue pair is a verbs.Direct.
type neighbour struct {
	direct       verbs.Direct
	asleep       *atomic.Uint32
	board        *verbs.Region
	mine, theirs *board
	epoch        uint64

	burst     int // bytes sent since the engine's poll with this number
	burstPoll uint64

	matched store.Queue[*piece] // to be read, and perhaps shared
	reading store.Queue[*piece]
	shared  store.Queue[sharedPiece] // offered, and perhaps unclaimed
	shares  uint64
	spans   []verbs.Span
}

type sharedPiece struct {
	*piece // valid only for the end that wins the claim
	number uint64
}

// meet maps the peer's board.
func (l *link) meet(direct verbs.Direct, theirs verbs.Remote) error {
	mapped, err := direct.Map(theirs, mem.SizeOf[board]())
	if err != nil {
		return fmt.Errorf("map the peer's memory: %w", err)
	}
	l.direct, l.asleep = direct, direct.Asleep()
	l.mine, l.theirs = mem.At[board](l.board.Bytes, 0), mem.At[board](mapped, 0)
	return nil
}

// prefersSingleCopy reports whether to announce a message that could be eager.
func (l *link) prefersSingleCopy(data []byte, mayBurst bool) bool {
	if l.direct == nil || len(data) < mappedFrom {
		return false
	}
	if l.burstPoll != l.engine.polls {
		l.burstPoll, l.burst = l.engine.polls, 0
	}
	inBurst := mayBurst && l.burst >= burstBytes && len(data) >= burstFrom
	if l.burst += len(data); !inBurst && len(l.engine.allocated) == 0 {
		return false
	}
	// If this end reaches the peer's own memory, the reverse is likely too.
	at, mapped := l.direct.Locate(data)
	return mapped || inBurst && l.direct.Reaches(at)
}

// expose puts the address of buf into an announcement or an offer. It is quiet if it is the only one of its kind.
func (l *link) expose(c *wire.Control, buf []byte, quiet bool) {
	at, mapped := l.direct.Locate(buf)
	c.SetRemote(at)
	if c.Mode = wire.Reach; !mapped {
		l.direct.Carry(buf, quiet)
	}
}

func (l *link) retractAddresses() {
	if l.direct != nil && l.err == nil {
		l.epoch = l.mine.epoch.Add(1)
	}
}

func (l *link) canRead(c *wire.Control) bool {
	return c.Mode != wire.Copy && l.direct != nil && l.err == nil && l.direct.Reaches(c.Remote())
}

// fetch arranges for an announced message to be read.
func (l *link) fetch(p *piece, a *wire.Control) {
	p.remote, p.epoch = a.Remote(), a.Serial
	l.matched.Push(p)
	l.addChore()
}

// share offers the second half of a large piece, unless the sender has messages of its own to read.
func (l *link) share(p *piece) {
	if p.length < shareFrom || l.peer.announced > 0 {
		return
	}
	// Cutting at a cache line of the target keeps the two ends from writing the same one.
	half := p.length/2 - int(mem.Address(p.bytes())+uintptr(p.length/2))%mem.CacheLine
	second := l.engine.newPiece(p.request, 0, p.length)
	second.remote, second.epoch = p.remote, p.epoch
	second.advance(half)
	p.length = half

	l.shares++
	offer := wire.Control{Serial: l.shares}
	l.expose(&offer, second.bytes(), l.engine.offers.Len() == 0)
	l.offer(second, &offer)
	l.shared.Push(sharedPiece{second, l.shares})
}

// claimOffer reports whether this end is to write a shared piece.
func (l *link) claimOffer(offer *wire.Control) bool {
	return l.canRead(offer) && l.theirs.claimed.CompareAndSwap(offer.Serial-1, offer.Serial)
}

// claimBack takes over the oldest shared piece that the sender has not claimed.
func (l *link) claimBack() {
	for l.shared.Len() > 0 {
		if s := l.shared.Pop(); l.mine.claimed.Load() < s.number && l.mine.claimed.CompareAndSwap(s.number-1, s.number) {
			l.engine.offers.Remove(s.id)
			l.reading.Push(s.piece)
			return
		}
	}
}

// copyDirect is the chore of a link whose processors move the data.
func (l *link) copyDirect() {
	for l.matched.Len() > 0 {
		p := l.matched.Pop()
		l.share(p)
		l.reading.Push(p)
	}
	if l.asked.Len() > 0 {
		l.write()
	} else {
		if l.reading.Len() == 0 {
			l.claimBack()
		}
		l.read()
	}
	if l.asked.Len() > 0 || l.matched.Len() > 0 || l.reading.Len() > 0 || l.shared.Len() > 0 {
		l.addChore()
	}
}

func (l *link) write() {
	spans := l.nextSpans(&l.asked)
	l.engine.mu.Unlock()
	err := l.direct.Write(spans)
	l.engine.mu.Lock()
	for _, span := range spans {
		p := *l.asked.At(0)
		if err != nil {
			p.mode = wire.Copy
			l.dispatch(l.asked.Pop())
			continue
		}
		l.say(&wire.Control{Kind: wire.Written, Piece: p.id, Length: len(span.Local)})
		l.pass(&l.asked, len(span.Local))
	}
	clear(spans)
}

func (l *link) read() {
	spans := l.nextSpans(&l.reading)
	if len(spans) == 0 {
		return
	}
	epoch := (*l.reading.At(0)).epoch
	l.engine.mu.Unlock()
	ok := l.theirs.epoch.Load() == epoch && l.direct.Read(spans) == nil
	mem.LoadFence()
	ok = ok && l.theirs.epoch.Load() == epoch
	l.engine.mu.Lock()
	for _, span := range spans {
		if !ok {
			l.offer(l.reading.Pop(), &wire.Control{Mode: wire.Copy})
			continue
		}
		l.say(&wire.Control{Kind: wire.Taken, Send: (*l.reading.At(0)).request.sendID, Length: len(span.Local)})
		l.pass(&l.reading, len(span.Local))
	}
	clear(spans)
}

// nextSpans returns one turn's worth from the front of a queue, all of one epoch.
func (l *link) nextSpans(queue *store.Queue[*piece]) []verbs.Span {
	l.spans = l.spans[:0]
	for i, room := 0, maxCopyBytes; i < min(queue.Len(), maxSpans) && room > 0; i++ {
		p := *queue.At(i)
		if p.epoch != (*queue.At(0)).epoch {
			break
		}
		l.spans = append(l.spans, verbs.Span{Local: p.bytes()[:min(p.length, room)], Remote: p.remote})
		room -= p.length
	}
	return l.spans
}

// pass accounts for n copied bytes at the front of a queue.
func (l *link) pass(queue *store.Queue[*piece], n int) {
	p := *queue.At(0)
	p.request.account(n)
	if p.advance(n); p.length == 0 {
		l.engine.freePiece(queue.Pop())
	}
}
