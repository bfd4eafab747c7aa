package ring

import (
	"encoding/binary"

	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

// A Writer is the sender's end. The zero Writer has no ring.
type Writer struct {
	cursor
	free       int
	warm       int // the lowest byte of this lap that has been prefetched
	prefetchAt int // a record below this has more prefetched
}

// NewWriter returns the writer of an empty ring. mapped may be nil.
func NewWriter(size, maxPayload int, mapped []byte) Writer {
	return Writer{cursor: newCursor(size, maxPayload, mapped), free: size, warm: size, prefetchAt: size}
}

// Active reports whether there is a ring.
func (w *Writer) Active() bool { return w.size != 0 }

// Mapped reports whether Store can be used.
func (w *Writer) Mapped() bool { return w.memory != nil }

// Return takes back bytes that the reader is done with.
func (w *Writer) Return(bytes int) { w.free += bytes }

// Place returns where the next record goes, unless the ring is full. The caller
// writes it there, with a zero word before it, and calls Advance.
func (w *Writer) Place(h wire.Header) (start, end int, ok bool) {
	start = w.start(h)
	_, used := w.after(start)
	return start, w.top, used+wire.WordSize <= w.free
}

// Advance passes the record that Place put at start.
func (w *Writer) Advance(start int) {
	top, used := w.after(start)
	w.top, w.free = top, w.free-used
}

// PutControl precedes the Store of a record that has a Control.
func (w *Writer) PutControl(h wire.Header, c *wire.Control) {
	if start, end, ok := w.Place(h); ok {
		wire.PutControl(w.bytes(start, end-start), c)
	}
}

// Store copies a record into a mapped ring, unless that is full.
func (w *Writer) Store(h wire.Header, payload []byte) bool {
	start, end := w.start(h), w.top
	top, used := w.after(start)
	if used+wire.WordSize > w.free {
		return false
	}
	w.top, w.free = top, w.free-used
	mem.Publish(w.word(start-wire.WordSize), 0)
	if len(payload) == wire.WordSize {
		mem.Publish(w.word(start), binary.NativeEndian.Uint64(payload))
	} else {
		mem.Copy(w.bytes(start, len(payload)), payload)
	}
	mem.Publish(w.word(end-wire.WordSize), uint64(h))
	if start < w.prefetchAt {
		w.prefetch(start, end-start)
	}
	return true
}

// prefetch takes the lines that come next away from the reader, which has had
// them since the last lap, so that later stores need not wait for them.
func (w *Writer) prefetch(start, size int) {
	const step = 4 * mem.CacheLine // spreads the cost of a call over several small records
	ahead := max(size, 1<<10)
	low, high := (start-ahead-step)&^(mem.CacheLine-1), min(w.warm, start-2*mem.CacheLine)
	if w.top == w.size || low < 0 {
		w.warm, w.prefetchAt = w.size, w.size
	} else if start-low <= w.free && low < high {
		mem.PrefetchForWrite(w.bytes(low, high-low))
		w.warm, w.prefetchAt = low, low+ahead
	}
}
