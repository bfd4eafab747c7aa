package coll

import (
	"context"

	"github.com/gobtl/gobtl/btl"
)

// Allgather puts every rank's send into every rank's recv, which is Size times
// as long. send may be this rank's own block of recv.
func Allgather[T any](ctx context.Context, c *btl.Comm, send, recv []T) error {
	return runAllgather(ctx, c, allgather, send, recv, nil)
}

// Allgatherv is Allgather with counts[r] elements from rank r. Every rank passes the same counts.
func Allgatherv[T any](ctx context.Context, c *btl.Comm, send, recv []T, counts []int) error {
	return runAllgather(ctx, c, allgatherv, send, recv, counts)
}

func runAllgather[T any](ctx context.Context, c *btl.Comm, o operation, send, recv []T, counts []int) error {
	k := call{operation: o}
	l, err := k.prepareBlocks[T](ctx, c, argument{"send", len(send)}, argument{"recv", len(recv)}, counts)
	if err != nil {
		return err
	}
	return c.Collective(func(c *btl.Collective) error { return k.in(c).allgather(&l, send, recv) })
}

func (k *call) allgather[T any](l *layout, mine, whole []T) error {
	if !k.hasShortBlocks() {
		if err := k.agree(); err != nil {
			return err
		}
		copy(l.block(whole, k.rank), mine)
		return k.allgatherRing(l, whole)
	}
	rotated := k.scratch[T](l.total)
	copy(rotated, mine)
	if err := k.allgatherRotated(l, rotated); err != nil {
		return err
	}
	wrap := copy(whole[l.start(k.rank):], rotated)
	copy(whole, rotated[wrap:])
	return nil
}

// allgatherRotated is Bruck's algorithm, within the opening rounds. rotated
// starts with this rank's block, and gets those of the following ranks round the ring.
func (k *call) allgatherRotated[T any](l *layout, rotated []T) error {
	for known := 1; known < k.size; known *= 2 {
		to, from := k.partners(known)
		blocks := min(known, k.size-known)
		out, in := rotated[:l.span(k.rank, blocks)], rotated[l.span(k.rank, known):][:l.span(from, blocks)]
		if err := k.exchange(to, out, from, in); err != nil {
			return err
		}
	}
	return nil
}

// allgatherRing completes whole, which holds this rank's block, by passing each block round the ring.
func (k *call) allgatherRing[T any](l *layout, whole []T) error {
	to, from := k.partners(1)
	for step := range k.size - 1 {
		out, in := l.block(whole, (k.rank+step)%k.size), l.block(whole, (from+step)%k.size)
		if err := k.exchange(to, out, from, in); err != nil {
			return err
		}
	}
	return nil
}
