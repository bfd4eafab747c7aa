package coll

import (
	"context"

	"github.com/gobtl/gobtl/btl"
)

// Barrier returns once every rank has called it.
func Barrier(ctx context.Context, c *btl.Comm) error {
	k := call{operation: barrier, ctx: ctx, rank: c.Rank(), size: c.Size()}
	return c.Collective(func(c *btl.Collective) error { return k.in(c).spread([]byte(nil)) })
}

// Bcast copies the root's buf into that of every other rank.
func Bcast[T any](ctx context.Context, c *btl.Comm, root int, buf []T) error {
	k := call{operation: bcast, root: root, length: len(buf)}
	if err := k.prepare[T](ctx, c); err != nil {
		return err
	}
	return c.Collective(func(c *btl.Collective) error { return k.in(c).bcast(buf) })
}

func (k *call) bcast[T any](buf []T) error {
	if k.size <= 2 || k.bytes() <= bcastLimit || k.hasShortBlocks() {
		return k.spread(buf)
	}
	if err := k.agree(); err != nil {
		return err
	}
	l := k.evenLayout(len(buf))
	if err := k.scatterDown(&l, subtree[T]{blocks: buf}); err != nil {
		return err
	}
	return k.allgatherRing(&l, buf)
}

// spread broadcasts within the opening rounds. Each rank gets buf once, and its other messages are empty.
func (k *call) spread[T any](buf []T) error {
	toRoot := (k.root - k.rank + k.size) % k.size
	for distance := 1; distance < k.size; distance *= 2 {
		var out, in []T
		if toRoot < min(distance, k.size-distance) {
			out = buf
		} else if distance <= toRoot && toRoot < 2*distance {
			in = buf
		}
		to, from := k.partners(distance)
		if err := k.exchange(to, out, from, in); err != nil {
			return err
		}
	}
	return nil
}
