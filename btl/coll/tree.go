package coll

import "math/bits"

// An edge joins this rank to another in the binomial tree of a rooted collective.
//
// The level of width w joins pairs of neighbouring groups of w ranks. A group is
// led by the root if that is in it, and else by its first rank. So every subtree
// is a run of consecutive ranks, whatever the root, which keeps a reduction in rank order.
type edge struct {
	peer       int
	toParent   bool
	first, end int // the ranks under the child
}

// edgeAt returns this rank's edge at one level, if it has one.
func (k *call) edgeAt(width int) (e edge, ok bool) {
	mine := k.rank &^ (width - 1)
	other := mine ^ width
	if other >= k.size || k.leader(mine, width) != k.rank {
		return edge{}, false
	}
	e = edge{peer: k.leader(other, width), toParent: k.leader(mine&^width, 2*width) != k.rank, first: other}
	if e.toParent {
		e.first = mine
	}
	e.end = min(e.first+width, k.size)
	return e, true
}

func (k *call) leader(first, width int) int {
	if k.root&^(width-1) == first {
		return k.root
	}
	return first
}

// upward yields this rank's edges to its children, and then that to its parent.
func (k *call) upward(yield func(edge) bool) {
	for width := 1; width < k.size; width *= 2 {
		if e, ok := k.edgeAt(width); ok && !yield(e) {
			return
		}
	}
}

// downward is upward in reverse.
func (k *call) downward(yield func(edge) bool) {
	for width := 1 << bits.Len(uint(k.size-1)) / 2; width > 0; width /= 2 {
		if e, ok := k.edgeAt(width); ok && !yield(e) {
			return
		}
	}
}

// A subtree holds the blocks of the ranks under this one, itself included.
type subtree[T any] struct {
	blocks []T
	offset int // of blocks in the root's buffer
}

// subtreeOf returns whole on the root, and scratch memory elsewhere.
func (k *call) subtreeOf[T any](l *layout, whole []T) subtree[T] {
	for e := range k.upward {
		if e.toParent {
			return subtree[T]{k.scratch[T](l.span(e.first, e.end-e.first)), l.start(e.first)}
		}
	}
	return subtree[T]{blocks: whole}
}

func (s subtree[T]) part(l *layout, first, end int) []T {
	return s.blocks[l.start(first)-s.offset : l.start(end)-s.offset]
}

// pass moves buf along an edge, towards the root or away from it.
func (k *call) pass[T any](e edge, towardsRoot bool, buf []T) error {
	if e.toParent == towardsRoot {
		return k.send(e.peer, buf)
	}
	return k.receive(e.peer, buf)
}
