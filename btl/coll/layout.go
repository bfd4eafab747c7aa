package coll

import "math"

// A layout divides a buffer into a block for each rank.
type layout struct {
	ranks, total int
	counts       []int // nil if the blocks are as even as can be

	// With counts: the block last asked for and its start, so that a walk along
	// the blocks does not add up the counts again at each one.
	cursor, offset int
}

func (k *call) evenLayout(total int) layout { return layout{ranks: k.size, total: total} }

// countedLayout checks counts, which has the given name in the caller's documentation.
func (k *call) countedLayout(name string, counts []int) (layout, error) {
	if len(counts) != k.size {
		return layout{}, k.errorf("%s has %d entries: want one for each of the %d ranks", name, len(counts), k.size)
	}
	total := 0
	for rank, count := range counts {
		if count < 0 || count > math.MaxInt/max(k.elementSize, 1)-total {
			return layout{}, k.errorf("%s[%d] is %d: want 0 or more, and a total that fits in memory", name, rank, count)
		}
		total += count
	}
	return layout{ranks: k.size, total: total, counts: counts}, nil
}

// sharedLayout returns the layout that all ranks must have, and adds it to the
// signature. It is given by counts if the operation takes them, and else by this rank's block.
func (k *call) sharedLayout(block int, counts []int) (l layout, err error) {
	if k.operation == gatherv || k.operation == scatterv || k.operation == allgatherv {
		l, err = k.countedLayout("counts", counts)
	} else {
		l = k.evenLayout(block * k.size)
	}
	k.length = l.total
	for _, count := range counts {
		k.counts = (k.counts ^ k.counts>>32 ^ uint64(count) + 1) * 0x9e3779b97f4a7c15
	}
	return l, err
}

func (k *call) checkLength(name string, length, want int) error {
	if length != want {
		return k.errorf("%s has %d elements on rank %d: want %d", name, length, k.rank, want)
	}
	return nil
}

// start is where a rank's block begins. The rank after the last gives the total.
func (l *layout) start(rank int) int {
	if l.counts == nil {
		return l.total * rank / l.ranks
	}
	for ; l.cursor < rank; l.cursor++ {
		l.offset += l.counts[l.cursor]
	}
	for ; l.cursor > rank; l.cursor-- {
		l.offset -= l.counts[l.cursor-1]
	}
	return l.offset
}

// span counts the elements in n blocks from first on, where rank 0 follows the last.
func (l *layout) span(first, n int) int {
	if end := first + n; end > l.ranks {
		return l.total - l.start(first) + l.start(end-l.ranks)
	}
	return l.start(first+n) - l.start(first)
}

func (l *layout) block[T any](buf []T, rank int) []T { return buf[l.start(rank):l.start(rank+1)] }
