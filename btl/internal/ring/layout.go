// Package ring is the two ends of an eager-RDMA ring: receiver's memory that
// one sender writes records into.
//
// The ring fills from its top down, so that one write can end with a record's
// header and begin by zeroing the place of the next:
//
//	0 ... | next header = 0 | payload, padding, control, header | older records ... size
//	                        ^ start                             ^ top
//
// Invariant: the word below top is zero until the record there is whole. A
// record that starts below floor is the last of its lap, and both ends go back
// to the top of the ring, whose word the reader zeroed when it last passed.
// The writer reuses bytes only after the reader has returned them.
package ring

import (
	"sync/atomic"
	"unsafe"

	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
)

// alignFrom is the payload length from which a record starts on a cache line, where copies run fastest.
const alignFrom = 256

// MinSize is the smallest ring that never stalls on payloads up to maxPayload.
func MinSize(maxPayload int) int { return 4 * mem.AlignUp(maxPayload+wire.Overhead, mem.CacheLine) }

// A cursor is the position of the next record, which both ends compute alike.
type cursor struct {
	top, floor, size int
	memory           unsafe.Pointer // nil at a writer that cannot store into the ring
}

func newCursor(size, maxPayload int, memory []byte) cursor {
	return cursor{top: size, floor: maxPayload + wire.Overhead, size: size, memory: unsafe.Pointer(unsafe.SliceData(memory))}
}

// word and bytes check no bounds. Since top is never below floor, a record of up
// to maxPayload bytes and the word before it always lie inside the ring.
func (c *cursor) word(at int) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Add(c.memory, at)) }

func (c *cursor) bytes(at, n int) []byte {
	return (*[1 << 40]byte)(unsafe.Add(c.memory, at))[:n:n]
}

// start returns where the next record begins.
func (c *cursor) start(h wire.Header) int {
	length, unit := h.Length(), wire.WordSize
	if length >= alignFrom {
		unit = mem.CacheLine
	}
	return (c.top - h.Tail() - length) & -unit
}

// after returns the top that follows a record, and the bytes that the record uses up.
func (c *cursor) after(start int) (top, used int) {
	if start < c.floor {
		return c.size, c.top
	}
	return start, c.top - start
}
