package tcp

import (
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
)

// An output is the part of a stream that its socket has not taken yet: bytes
// that were copied, with lent ones in between.
//
// Invariant: sent + len(copied) - head + the lengths of the loans = queued.
type output struct {
	copied       []byte // unsent from head on
	head         int
	loans        store.Queue[loan]
	queued, sent uint64 // offsets in the stream
}

// A loan is memory that stays unchanged until it has been sent.
type loan struct {
	at    uint64 // the offset in the stream of bytes[0]
	bytes []byte
	key   verbs.Key // of the region that a reply comes from, which may be revoked; otherwise 0
}

func (o *output) unsent() int { return int(o.queued - o.sent) }

func (o *output) addHeader(h *header) {
	o.reclaim(longHeader)
	o.copied = h.append(o.copied)
	o.queued += uint64(h.kind.headerSize())
}

func (o *output) addCopy(b []byte) {
	o.reclaim(len(b))
	o.copied = append(o.copied, b...)
	o.queued += uint64(len(b))
}

func (o *output) addLoan(b []byte, key verbs.Key) {
	if len(b) > 0 {
		o.loans.Push(loan{o.queued, b, key})
		o.queued += uint64(len(b))
	}
}

// reclaim reuses the space of sent bytes, if n more would not fit and most are sent.
func (o *output) reclaim(n int) {
	if len(o.copied)+n > cap(o.copied) && o.head > len(o.copied)/2 {
		o.copied = o.copied[:copy(o.copied, o.copied[o.head:])]
		o.head = 0
	}
}

// gather lists the next bytes of the stream in v, as many as it has room for.
// It fails if some lie in a region that has been closed.
func (o *output) gather(v *vector, regions *targets) error {
	copied, at := o.copied[o.head:], o.sent
	for i := range o.loans.Len() {
		l := o.loans.At(i)
		if v.room() < 3 { // for this round, and for the copied bytes at the end
			return nil
		}
		if l.key != 0 && !regions.has(l.key) {
			return errUnknownKey(l.key)
		}
		v.add(copied[:l.at-at])
		v.add(l.bytes)
		copied, at = copied[l.at-at:], l.at+uint64(len(l.bytes))
	}
	v.add(copied)
	return nil
}

// advance drops the next n bytes, which the socket has taken.
func (o *output) advance(n int) {
	end := o.sent + uint64(n)
	for o.loans.Len() > 0 && o.loans.At(0).at < end {
		l := o.loans.At(0)
		taken := min(end-l.at, uint64(len(l.bytes)))
		n -= int(taken)
		if l.at, l.bytes = l.at+taken, l.bytes[taken:]; len(l.bytes) == 0 {
			o.loans.Pop()
		}
	}
	o.head += n
	o.sent = end
}
