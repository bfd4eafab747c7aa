package shm

import (
	"cmp"
	"slices"

	"github.com/gobtl/gobtl/internal/mem"
)

// An extent is the bytes of an arena from start up to end, within one chunk.
type extent struct{ start, end int }

// A freeList holds unused extents in order. Two touch only where chunks meet.
type freeList []extent

// take removes the first n bytes that start on a multiple of align.
func (f *freeList) take(n, align int) (extent, bool) {
	for i, free := range *f {
		start := mem.AlignUp(free.start, align)
		if free.end-start < n {
			continue
		}
		*f = slices.Delete(*f, i, i+1)
		f.put(extent{free.start, start})
		f.put(extent{start + n, free.end})
		return extent{start, start + n}, true
	}
	return extent{}, false
}

// put adds an extent, joining it to its neighbours.
func (f *freeList) put(e extent) {
	if e.start == e.end {
		return
	}
	list := *f
	from, _ := slices.BinarySearchFunc(list, e.start, func(free extent, start int) int { return cmp.Compare(free.start, start) })
	to := from
	if to < len(list) && joins(e, list[to]) {
		e.end = list[to].end
		to++
	}
	if from > 0 && joins(list[from-1], e) {
		from--
		e.start = list[from].start
	}
	*f = slices.Replace(list, from, to, e)
}

func joins(a, b extent) bool {
	return a.end == b.start && chunkAt(uint64(a.start)) == chunkAt(uint64(b.start))
}
