package ring

import (
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

// A Writer is the sender's end. The zero Writer has no ring.
type Writer struct {
	cursor
	free int
	warm int // the lowest byte of this lap that has been prefetched
}

// NewWriter returns the writer of an empty ring. mapped may be nil.
func NewWriter(size, maxPayload int, mapped []byte) Writer {
	return Writer{cursor: newCursor(size, maxPayload, mapped), free: size, warm: size}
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

// Store copies a record into a mapped ring, unless that is full.
func (w *Writer) Store(h wire.Header, c *wire.Control, payload []byte) bool {
	start, end := w.start(h), w.top
	top, used := w.after(start)
	if used+wire.WordSize > w.free {
		return false
	}
	w.top, w.free = top, w.free-used
	mem.Publish(w.word(start-wire.WordSize), 0)
	if c != nil {
		wire.PutControl(w.bytes(start, end-start), c)
	}
	copy(w.bytes(start, len(payload)), payload)
	mem.Publish(w.word(end-wire.WordSize), uint64(h))
	if ahead := max(end-start, 512); start-ahead < w.warm {
		w.prefetch(start, ahead)
	}
	return true
}

// prefetch takes the lines that come next away from the reader, which has had
// them since the last lap, so that later stores need not wait for them.
func (w *Writer) prefetch(start, ahead int) {
	low, high := (start-ahead-256)&^(mem.CacheLine-1), min(w.warm, start-2*mem.CacheLine)
	if w.top == w.size {
		w.warm = w.size
	} else if low >= 0 && start-low <= w.free {
		mem.PrefetchForWrite(w.bytes(low, high-low))
		w.warm = low
	}
}
