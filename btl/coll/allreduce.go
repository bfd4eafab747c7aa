package coll

import (
	"context"
	"slices"

	"github.com/gobtl/gobtl/btl"
)

// Allreduce combines the ranks' bufs element by element, and leaves the result in
// each. It has the same bits on every rank, and in every run with the same
// number of ranks and the same length.
func Allreduce[T any](ctx context.Context, c *btl.Comm, buf []T, op Op[T]) error {
	k := call{operation: allreduce, length: len(buf)}
	if err := k.prepareReduction(ctx, c, op); err != nil {
		return err
	}
	return c.Collective(func(c *btl.Collective) error { return k.in(c).allreduce(buf, op) })
}

// AllreduceValue is Allreduce for one value.
func AllreduceValue[T any](ctx context.Context, c *btl.Comm, x T, op Op[T]) (result T, err error) {
	k := call{operation: allreduceValue, length: 1}
	if err := k.prepareReduction(ctx, c, op); err != nil {
		return result, err
	}
	err = c.Collective(func(c *btl.Collective) error {
		rotated := k.in(c).scratch[T](k.size)
		rotated[0] = x
		first := rotated[(k.size-k.rank)%k.size:][:1]
		err := k.gatherAndCombine(first, rotated, op)
		if err == nil {
			result = first[0]
		}
		return err
	})
	return result, err
}

func (k *call) allreduce[T any](buf []T, op Op[T]) error {
	switch {
	case k.size == 1:
		return nil
	case k.size == 2 && k.bytes() <= pairLimit:
		peer := 1 - k.rank
		return k.exchangeFunc(peer, buf, peer, k.scratch[T](len(buf)), func(theirs []T) { k.combine(op, buf, buf, peer, theirs) })
	case k.size*k.bytes() <= gatherAllLimit:
		rotated := k.scratch[T](k.size * len(buf))
		copy(rotated, buf)
		return k.gatherAndCombine(buf, rotated, op)
	}
	if err := k.agree(); err != nil {
		return err
	}
	if k.hasShortBlocks() {
		if err := k.reduceUp(buf, op); err != nil {
			return err
		}
		return k.spread(buf)
	}
	for pass := range slices.Chunk(buf, k.passLength()) {
		l := k.evenLayout(len(pass))
		if _, err := k.reduceScatter(&l, pass, true, op); err != nil {
			return err
		}
		if err := k.allgatherRing(&l, pass); err != nil {
			return err
		}
	}
	return nil
}

// gatherAndCombine has every rank do the whole reduction, in the same order.
// rotated starts with this rank's elements. dst is apart from it, or rank 0's block of it.
func (k *call) gatherAndCombine[T any](dst, rotated []T, op Op[T]) error {
	l := k.evenLayout(len(rotated))
	if err := k.allgatherRotated(&l, rotated); err != nil {
		return err
	}
	of := func(rank int) []T { return rotated[(rank+k.size-k.rank)%k.size*len(dst):][:len(dst)] }
	sofar := of(0)
	for rank := 1; rank < k.size; rank++ {
		op(dst, sofar, of(rank))
		sofar = dst
	}
	return nil
}
