package shm

import (
	"math/bits"
	"sync/atomic"
	"unsafe"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// This file lays out all that two processes share. Whatever one of them reads
// here, the other may have written, so it is checked before use.

// layoutVersion changes with anything in this file.
const layoutVersion = 1

// apart keeps words with different writers from sharing a cache line, or the
// pair of lines that processors fetch together.
const apart = 2 * mem.CacheLine

// A header starts each arena, and lasts as long as the arena does.
type header struct {
	asleep   atomic.Uint32 // see bell
	_        [apart - 4]byte
	identity atomic.Uint64 // constant; a peer reads it by process id, to prove that id right
	_        [apart - 8]byte
	regions  regionTable
}

const (
	identityOffset = uint64(unsafe.Offsetof(header{}.identity))

	// headerSize is where allocations start, whatever the page size.
	headerSize = 6 << 20
	_          = headerSize - unsafe.Sizeof(header{})
)

func viewHeader(firstChunk []byte) *header { return (*header)(unsafe.Pointer(&firstChunk[0])) }

// A key is a shared bit, a generation, and a slot in the region table. With the
// shared bit a Remote's Addr is an offset in the arena, and without it an
// address in the owner's process. Locate uses slot 0, which holds no region.
const (
	sharedKey      verbs.Key = 1 << 31
	slotBits                 = 17
	slotMask       verbs.Key = 1<<slotBits - 1
	generationMask           = ^(sharedKey | slotMask)
)

func isShared(at verbs.Remote) bool { return at.Key&sharedKey != 0 }

type regionTable [1 << slotBits]regionEntry

// A regionEntry tells peers what a key grants.
type regionEntry struct {
	key           atomic.Uint32 // stored last by the owner; 0 grants nothing
	mappers       atomic.Int32  // raised by each peer that may store here at any time; see regions.retire
	start, length atomic.Uint64
}

// A gate lets one end of a connection shut the other out of its memory. Only
// its owner writes it. It is freed with the queue pair while the peer may still
// look, so each line holds the queue pair's token for as long as it is valid.
//
// A copier raises its own count, and then checks the other end's open. A closer
// clears its own open, and then checks the other end's count. These are
// sequentially consistent, so at least one of them sees the other.
type gate struct {
	open    atomic.Uint64 // the token, while the peer may touch the owner's memory
	_       [apart - 8]byte
	owner   atomic.Uint64 // the token, while copying is valid
	copying atomic.Int64  // the owner's copies in progress, to or from the peer's memory
	_       [apart - 16]byte
}

// An offer is a posted receive. The receiver writes it and the sender reads it.
type offer struct {
	offset atomic.Uint64
	stamp  atomic.Uint64 // stored last; its value is the buffer's length
}

// A stamp publishes the nth entry of a ring with one store:
//
//	63      40 39   32 31    0
//	|  n + 1  | kind  | value |
//
// A ring is shorter than the 24-bit sequence, so what an earlier lap left never matches.
type stamp uint64

type stampKind uint8

const (
	offered   stampKind = iota
	sent                // the value is the bytes received
	written             // the value is immediate data
	oversized           // the value is the bytes that did not fit
)

const sequenceShift = 40

func newStamp(n uint32, kind stampKind, value uint32) stamp {
	return stamp(n+1)<<sequenceShift | stamp(kind)<<32 | stamp(value)
}

func (s stamp) is(n uint32) bool { return (s^stamp(n+1)<<sequenceShift)>>sequenceShift == 0 }
func (s stamp) kind() stampKind  { return stampKind(s >> 32) }
func (s stamp) value() uint32    { return uint32(s) }

// A block is a queue pair's part of its device's arena.
//
// The nth receive uses entry n&mask of both rings. Neither ring needs a head or
// a tail: the sender stamps an arrival only once it has seen the offer, and the
// receiver reuses an entry only once it has seen the arrival.
type block struct {
	gate     *gate
	offers   []offer
	arrivals []atomic.Uint64 // stamps, stored by the sender after the data
	mask     uint32
}

// ringSize is the number of entries that holds depth requests: a power of two, in whole lines.
func ringSize(depth int) int { return 1 << bits.Len(uint(max(depth, apart/8)-1)) }

func blockSize(depth int) int {
	return mem.SizeOf[gate]() + ringSize(depth)*(mem.SizeOf[offer]()+mem.SizeOf[stamp]())
}

func viewBlock(b []byte, depth int) block {
	entries, rings := ringSize(depth), b[mem.SizeOf[gate]():]
	return block{
		gate:     mem.At[gate](b, 0),
		offers:   mem.Slice[offer](rings, entries),
		arrivals: mem.Slice[atomic.Uint64](rings[entries*mem.SizeOf[offer]():], entries),
		mask:     uint32(entries - 1),
	}
}

// An address is the Bytes of a verbs.Address, in little-endian order. Its Files
// are the arena and the write end of the bell.
type address struct {
	Version         uint32
	RecvDepth       uint32
	Block           uint64 // offset in the arena
	Token           uint64
	IdentityAddress uint64 // of header.identity in the owner's process; 0 if it wants no single copy
}
