package ring

import (
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

// A Reader is the receiver's end. The zero Reader has no ring.
type Reader struct {
	cursor
	freed int
}

// NewReader returns the reader of a ring in zeroed memory.
func NewReader(bytes []byte, maxPayload int) Reader {
	return Reader{cursor: newCursor(len(bytes), maxPayload, bytes)}
}

// Active reports whether there is a ring.
func (r *Reader) Active() bool { return r.size != 0 }

// Peek returns the next record's header, or zero. That proves the record whole
// only on a device that delivers the last word of a write last.
func (r *Reader) Peek() wire.Header {
	return wire.Header(r.word(r.top - wire.WordSize).Load())
}

// Await is Peek, up to so many times. If the payload is expected to fill a few
// cache lines, it keeps asking for them too, so that they come with the header
// and not after it. More lines would get in the writer's way.
func (r *Reader) Await(polls, expected int) wire.Header {
	var payload []byte
	if expected >= 2*mem.CacheLine && expected <= min(8*mem.CacheLine, r.floor-wire.Overhead) {
		payload = r.bytes((r.top-wire.WordSize-expected)&^(mem.CacheLine-1), expected)
	}
	for ; polls > 0; polls-- {
		if h := r.Peek(); h != 0 {
			return h
		}
		if payload != nil {
			mem.Prefetch(payload)
		}
		mem.Pause()
	}
	return 0
}

// Record returns the next record, whose length the caller has checked against maxPayload.
func (r *Reader) Record(h wire.Header) []byte {
	start := r.start(h)
	return r.bytes(start, r.top-start)
}

// Release passes a record that has been read.
func (r *Reader) Release(record []byte) {
	if r.top == r.size {
		mem.Publish(r.word(r.size-wire.WordSize), 0)
	}
	top, used := r.after(r.top - len(record))
	r.top, r.freed = top, r.freed+used
}

// Due reports whether enough has been read to be worth a grant of its own.
func (r *Reader) Due() bool { return r.freed > r.size/8 }

// Return gives up the bytes read so far, for a grant.
func (r *Reader) Return() int {
	bytes := r.freed &^ (wire.RingUnit - 1)
	r.freed -= bytes
	return bytes
}
