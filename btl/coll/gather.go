package coll

import (
	"cmp"
	"context"

	"github.com/gobtl/gobtl/btl"
)

// Gather puts every rank's send into the root's recv, which is Size times as
// long. Other ranks' recv is not used. send may be the root's own block of recv.
func Gather[T any](ctx context.Context, c *btl.Comm, root int, send, recv []T) error {
	return runGather(ctx, c, signature{operation: gather, root: root}, send, recv, nil)
}

// Gatherv is Gather with counts[r] elements from rank r. Every rank passes the same counts.
func Gatherv[T any](ctx context.Context, c *btl.Comm, root int, send, recv []T, counts []int) error {
	return runGather(ctx, c, signature{operation: gatherv, root: root}, send, recv, counts)
}

// Scatter divides the root's send, which is Size times as long as recv, among
// the ranks. Other ranks' send is not used. recv may be the root's own block of send.
func Scatter[T any](ctx context.Context, c *btl.Comm, root int, send, recv []T) error {
	return runScatter(ctx, c, signature{operation: scatter, root: root}, send, recv, nil)
}

// Scatterv is Scatter with counts[r] elements for rank r. Every rank passes the same counts.
func Scatterv[T any](ctx context.Context, c *btl.Comm, root int, send, recv []T, counts []int) error {
	return runScatter(ctx, c, signature{operation: scatterv, root: root}, send, recv, counts)
}

// An argument is a buffer's name in the documentation, and its length.
type argument struct {
	name   string
	length int
}

// prepareBlocks is prepare for a call that moves each rank's block to or from a
// whole buffer, which the root has, or in Allgather every rank.
func (k *call) prepareBlocks[T any](ctx context.Context, c *btl.Comm, block, whole argument, counts []int) (layout, error) {
	if err := k.prepare[T](ctx, c); err != nil {
		return layout{}, err
	}
	l, err := k.sharedLayout(block.length, counts)
	if err != nil {
		return layout{}, err
	}
	if k.rank == k.root || k.operation == allgather || k.operation == allgatherv {
		err = k.checkLength(whole.name, whole.length, l.total)
	}
	return l, cmp.Or(err, k.checkLength(block.name, block.length, l.span(k.rank, 1)))
}

func runGather[T any](ctx context.Context, c *btl.Comm, s signature, send, recv []T, counts []int) error {
	k := call{signature: s}
	l, err := k.prepareBlocks[T](ctx, c, argument{"send", len(send)}, argument{"recv", len(recv)}, counts)
	if err != nil {
		return err
	}
	return c.Collective(func(c *btl.Collective) error { return k.in(c).gather(&l, send, recv) })
}

func runScatter[T any](ctx context.Context, c *btl.Comm, s signature, send, recv []T, counts []int) error {
	k := call{signature: s}
	l, err := k.prepareBlocks[T](ctx, c, argument{"recv", len(recv)}, argument{"send", len(send)}, counts)
	if err != nil {
		return err
	}
	return c.Collective(func(c *btl.Collective) error { return k.in(c).scatter(&l, send, recv) })
}

func (k *call) gather[T any](l *layout, mine, whole []T) error {
	if err := k.agree(); err != nil {
		return err
	}
	if !k.hasShortBlocks() {
		if k.rank == k.root {
			copy(l.block(whole, k.rank), mine)
		}
		return k.passDirectly(l, true, mine, whole)
	}
	under := k.subtreeOf(l, whole)
	copy(under.part(l, k.rank, k.rank+1), mine)
	for e := range k.upward {
		if err := k.pass(e, true, under.part(l, e.first, e.end)); err != nil {
			return err
		}
	}
	return nil
}

func (k *call) scatter[T any](l *layout, whole, mine []T) error {
	if err := k.agree(); err != nil {
		return err
	}
	if !k.hasShortBlocks() {
		err := k.passDirectly(l, false, mine, whole)
		if k.rank == k.root {
			copy(mine, l.block(whole, k.rank))
		}
		return err
	}
	under := k.subtreeOf(l, whole)
	err := k.scatterDown(l, under)
	copy(mine, under.part(l, k.rank, k.rank+1))
	return err
}

func (k *call) scatterDown[T any](l *layout, under subtree[T]) error {
	for e := range k.downward {
		if err := k.pass(e, false, under.part(l, e.first, e.end)); err != nil {
			return err
		}
	}
	return nil
}

// passDirectly moves the other ranks' blocks to or from the root's whole, with no forwarding.
func (k *call) passDirectly[T any](l *layout, towardsRoot bool, mine, whole []T) error {
	if k.rank != k.root {
		return k.pass(edge{peer: k.root, toParent: true}, towardsRoot, mine)
	}
	for distance := 1; distance < k.size; distance++ {
		_, peer := k.partners(distance)
		if err := k.pass(edge{peer: peer}, towardsRoot, l.block(whole, peer)); err != nil {
			return err
		}
	}
	return nil
}
