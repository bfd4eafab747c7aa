package coll

import (
	"context"
	"slices"

	"github.com/gobtl/gobtl/btl"
)

// Reduce combines the ranks' bufs element by element, and leaves the result in
// the root's. The others' stay as they were.
func Reduce[T any](ctx context.Context, c *btl.Comm, root int, buf []T, op Op[T]) error {
	k := call{operation: reduce, root: root, length: len(buf)}
	if err := k.prepareReduction(ctx, c, op); err != nil {
		return err
	}
	return c.Collective(func(c *btl.Collective) error { return k.in(c).reduce(buf, op) })
}

func (k *call) prepareReduction[T any](ctx context.Context, c *btl.Comm, op Op[T]) error {
	if op == nil {
		return k.errorf("op is nil: pass a function such as coll.Sum")
	}
	return k.prepare[T](ctx, c)
}

func (k *call) reduce[T any](buf []T, op Op[T]) error {
	if err := k.agree(); err != nil {
		return err
	}
	if k.hasShortBlocks() {
		return k.reduceUp(buf, op)
	}
	for pass := range slices.Chunk(buf, k.passLength()) {
		l := k.evenLayout(len(pass))
		mine, err := k.reduceScatter(&l, pass, k.rank == k.root, op)
		if err != nil {
			return err
		}
		if err := k.passDirectly(&l, true, mine, pass); err != nil {
			return err
		}
	}
	return nil
}

// passLength is how many elements of a long buffer are reduced at a time.
func (k *call) passLength() int { return k.size * max(chunkSize/k.elementSize, 1) }

// combine applies op to this rank's elements and a peer's, the lower rank's first.
func (k *call) combine[T any](op Op[T], dst, mine []T, peer int, theirs []T) {
	if peer < k.rank {
		op(dst, theirs, mine)
	} else {
		op(dst, mine, theirs)
	}
}

// reduceUp reduces along the tree, into the root's buf.
func (k *call) reduceUp[T any](buf []T, op Op[T]) error {
	work := k.scratch[T](2 * len(buf))
	theirs, dst := work[:len(buf)], work[len(buf):]
	if k.rank == k.root {
		dst = buf
	}
	sofar := buf
	for e := range k.upward {
		if e.toParent {
			return k.send(e.peer, sofar)
		}
		if err := k.receive(e.peer, theirs); err != nil {
			return err
		}
		k.combine(op, dst, sofar, e.peer, theirs)
		sofar = dst
	}
	return nil
}

// reduceScatter returns the reduction of this rank's block, which it gets from
// each rank directly. It lies in buf if inPlace, and else in scratch memory.
func (k *call) reduceScatter[T any](l *layout, buf []T, inPlace bool, op Op[T]) ([]T, error) {
	sofar := l.block(buf, k.rank)
	n := len(sofar)
	work := k.scratch[T](3 * n)
	spare, below, dst := work[:n], work[n:2*n], work[2*n:]
	if inPlace {
		dst = sofar
	}
	// The ranks above this one come first and those from 0 after, so the two runs are combined apart.
	for distance := 1; distance < k.size; distance++ {
		to, from := k.partners(distance)
		err := k.exchangeFunc(to, l.block(buf, to), from, spare, func(theirs []T) {
			switch {
			case from > k.rank:
				op(dst, sofar, theirs)
				sofar = dst
			case k.rank == 1:
				op(dst, theirs, sofar)
			case from == 0:
				copy(below, theirs)
			default:
				op(below, below, theirs)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if k.rank > 1 {
		op(dst, below, sofar)
	}
	return dst, nil
}
