package shm

import (
	"errors"
	"math/bits"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An arena's file is cut into chunks, each as large as all those before it.
// Every process maps a chunk whole and at most once, so that its memory never
// moves, and no allocation spans two.
const (
	firstChunkBits = 23
	maxChunks      = 24 // 64 TiB in all
)

func chunkAt(offset uint64) int { return bits.Len64(offset >> firstChunkBits) }
func chunkEnd(index int) int    { return 1 << (firstChunkBits + index) }
func chunkSize(index int) int   { return chunkEnd(max(index-1, 0)) }
func chunkStart(index int) int  { return chunkEnd(index) - chunkSize(index) }

// chunks holds one process's mappings of an arena. Any goroutine may get, while
// one at a time adds or unmaps.
type chunks struct {
	mapped atomic.Uint32 // a bit for each chunk, set after its bytes
	bytes  [maxChunks][]byte
}

// get returns a chunk, or nil if it is not mapped.
func (c *chunks) get(index int) []byte {
	if c.mapped.Load()>>index&1 == 0 {
		return nil
	}
	return c.bytes[index]
}

// add maps a chunk of the file, aligned so that huge pages can back it.
func (c *chunks) add(fd, index int) error {
	size := uintptr(chunkSize(index))
	room, err := unix.MmapPtr(-1, 0, nil, size+hugePage, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return limitError("map shared memory", err)
	}
	before := -uintptr(room) & (hugePage - 1)
	start := unsafe.Add(room, before)
	if _, err := unix.MmapPtr(fd, int64(chunkStart(index)), start, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED); err != nil {
		return errors.Join(limitError("map shared memory", err), unix.MunmapPtr(room, size+hugePage))
	}
	// Trimming can fail only to give back room that nothing uses.
	if before > 0 {
		_ = unix.MunmapPtr(room, before)
	}
	_ = unix.MunmapPtr(unsafe.Add(start, size), hugePage-before)

	c.bytes[index] = unsafe.Slice((*byte)(start), size)
	c.mapped.Or(1 << index)
	return nil
}

func (c *chunks) unmap() error {
	var errs []error
	for left := c.mapped.Swap(0); left != 0; left &= left - 1 {
		chunk := c.bytes[bits.TrailingZeros32(left)]
		errs = append(errs, unix.MunmapPtr(unsafe.Pointer(&chunk[0]), uintptr(len(chunk))))
	}
	return errors.Join(errs...)
}
