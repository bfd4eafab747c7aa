package shm

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
)

// process_vm_readv and process_vm_writev pin each page that they copy, and run
// about twice as fast on huge pages. So memory that keeps carrying messages is
// collapsed into them, which changes neither its address nor its contents.
const (
	hugePageBits = 21
	hugePage     = 1 << hugePageBits

	collapseAfter    = 8 << 20      // bytes that a region carries first
	recollapseAfter  = 128 << 20    // and after that, since the runtime splits a huge page to release part of it
	collapsesPerCall = 4            // bounds the delay to one message
	slightGrowth     = hugePage / 8 // any collapse may add this much to the process
	growthBudget     = 8 << 20      // what all others may add together
)

// A tally is the traffic of one huge page's worth of addresses, a region:
//
//	63     28     27     26                                  0
//	| region | admitted | cache lines to go before a collapse |
//
// An admitted region has been collapsed before, so its growth is accounted for.
type tally uint64

const (
	regionShift       = 28
	admitted    tally = 1 << (regionShift - 1)
)

func newTally(region uintptr, bytes int) tally {
	return tally(region)<<regionShift | tally(bytes/mem.CacheLine)
}

func (t tally) region() uintptr { return uintptr(t >> regionShift) }
func (t tally) bytes() int      { return int(t&(admitted-1)) * mem.CacheLine }

var (
	tallies [512]atomic.Uint64 // by region number; a newcomer takes the place of another
	grown   atomic.Int64       // bytes of growthBudget spent
)

// noteTraffic counts buf as carried once more, and collapses the regions that this
// makes busy. The kernel refuses while a peer is copying one, so it waits for a
// quiet call. Counts may be lost between goroutines, which does no harm.
func noteTraffic(buf []byte, quiet bool) {
	at, collapses := mem.Address(buf), 0
	for end := at + uintptr(len(buf)); at < end && collapses < collapsesPerCall; {
		region := at >> hugePageBits
		n := int(min(end, (region+1)<<hugePageBits) - at)
		at += uintptr(n)

		slot, left := &tallies[region%uintptr(len(tallies))], collapseAfter
		var flags tally
		if old := tally(slot.Load()); old.region() == region {
			left, flags = old.bytes(), old&admitted
		}
		if left = max(left-n, 0); left == 0 && quiet {
			collapses++
			switch left = recollapseAfter; collapse(region<<hugePageBits, n == hugePage || flags != 0) {
			case 0:
				flags = admitted
			case unix.EAGAIN:
				left = collapseAfter
			}
		}
		mem.Publish(slot, uint64(newTally(region, left)|flags))
	}
}

// collapse asks for a huge page at start, unless that would noticeably grow the
// process. After EAGAIN the kernel may agree another time.
func collapse(start uintptr, free bool) unix.Errno {
	var cost int64
	if !free {
		absent, ok := absentBytes(start)
		if !ok {
			return unix.ENOMEM
		}
		if absent > slightGrowth {
			cost = int64(absent)
		}
	}
	if cost > 0 && grown.Add(cost) > growthBudget {
		grown.Add(-cost)
		return unix.ENOMEM
	}
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, start, hugePage, unix.MADV_COLLAPSE)
	if errno != 0 {
		grown.Add(-cost)
	}
	return errno
}

// absentBytes measures the part of a region that is not in memory. It fails unless all of it is mapped.
func absentBytes(start uintptr) (n int, ok bool) {
	var resident [hugePage / 4096]byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, start, hugePage, uintptr(unsafe.Pointer(&resident)))
	pageSize := os.Getpagesize()
	for _, page := range resident[:hugePage/pageSize] {
		if page&1 == 0 {
			n += pageSize
		}
	}
	return n, errno == 0
}
