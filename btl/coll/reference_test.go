package coll

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/mem"
)

// An affine map is x -> Scale*x + Shift. Composing them is associative and not
// commutative, so a reduction that loses rank order gets another result.
type affine struct{ Scale, Shift uint32 }

const affineSize = 8

func compose(dst, a, b []affine) {
	for i := range dst {
		dst[i] = affine{a[i].Scale * b[i].Scale, a[i].Shift*b[i].Scale + b[i].Shift}
	}
}

// A trial is one collective with its arguments, which all ranks derive alike.
type trial struct {
	Operation    operation
	Root, Length int // Length is that of a buffer to reduce or broadcast, or of a block
	Seed         int
}

// data makes a block. It touches only memory of its own, and is slow under the race detector.
//
//go:norace
func (t trial) data(from, to, n int) []affine {
	out := make([]affine, n)
	state := uint64(t.Seed)<<20 + uint64(from)<<10 + uint64(to)
	for i := range out {
		state = state*6364136223846793005 + 1442695040888963407
		out[i] = affine{uint32(state>>32) | 1, uint32(state >> 16)}
	}
	return out
}

// count is the length of the block that goes from one rank to another.
func (t trial) count(from, to int) int {
	if slices.Contains([]operation{gatherv, scatterv, allgatherv, alltoallv}, t.Operation) {
		return t.Length * ((t.Seed + 3*from + to) % 5) / 2
	}
	return t.Length
}

// blocks joins the blocks between the pairs of ranks that ends gives.
func (t trial) blocks(size int, ends func(rank int) (from, to int)) (whole []affine, counts []int) {
	for rank := range size {
		from, to := ends(rank)
		counts = append(counts, t.count(from, to))
		whole = append(whole, t.data(from, to, counts[rank])...)
	}
	return whole, counts
}

func (t trial) reduced(size, n int) []affine {
	all := t.data(0, 0, n)
	for rank := 1; rank < size; rank++ {
		compose(all, all, t.data(rank, 0, n))
	}
	return all
}

// prepare returns this rank's call, the buffer that it fills, and what a serial program would put there.
func (t trial) prepare(ctx context.Context, c *btl.Comm) (run func() error, got, want []affine) {
	rank, size, root := c.Rank(), c.Size(), t.Root
	mine := t.data(rank, 0, t.count(rank, 0))
	var whole []affine
	var counts []int
	if gather <= t.Operation && t.Operation <= allgatherv {
		whole, counts = t.blocks(size, func(r int) (int, int) { return r, 0 })
	}
	onRoot := func(there, elsewhere []affine) []affine {
		if rank == root {
			return there
		}
		return elsewhere
	}
	var send []affine
	var sendCounts []int
	switch t.Operation {
	case bcast:
		got, want = mine, t.data(root, 0, t.Length)
	case reduce:
		if got, want = mine, slices.Clone(mine); rank == root {
			want = t.reduced(size, t.Length)
		}
	case allreduce:
		got, want = mine, t.reduced(size, t.Length)
	case allreduceValue:
		got, want = t.data(rank, 0, 1), t.reduced(size, 1)
	case gather, gatherv:
		want = onRoot(whole, nil)
	case scatter, scatterv:
		send, want = onRoot(whole, nil), mine
	case allgather, allgatherv:
		want = whole
	case alltoall, alltoallv:
		send, sendCounts = t.blocks(size, func(r int) (int, int) { return rank, r })
		want, counts = t.blocks(size, func(r int) (int, int) { return r, rank })
	}
	if got == nil {
		got = make([]affine, len(want))
	}
	return map[operation]func() error{
		barrier:        func() error { return Barrier(ctx, c) },
		bcast:          func() error { return Bcast(ctx, c, root, got) },
		reduce:         func() error { return Reduce(ctx, c, root, got, compose) },
		allreduce:      func() error { return Allreduce(ctx, c, got, compose) },
		allreduceValue: func() (err error) { got[0], err = AllreduceValue(ctx, c, got[0], compose); return err },
		gather:         func() error { return Gather(ctx, c, root, mine, got) },
		gatherv:        func() error { return Gatherv(ctx, c, root, mine, got, counts) },
		scatter:        func() error { return Scatter(ctx, c, root, send, got) },
		scatterv:       func() error { return Scatterv(ctx, c, root, send, got, counts) },
		allgather:      func() error { return Allgather(ctx, c, mine, got) },
		allgatherv:     func() error { return Allgatherv(ctx, c, mine, got, counts) },
		alltoall:       func() error { return Alltoall(ctx, c, send, got) },
		alltoallv:      func() error { return Alltoallv(ctx, c, send, sendCounts, got, counts) },
	}[t.Operation], got, want
}

// check runs the trial, and compares its result with the serial one.
func (t trial) check(ctx context.Context, c *btl.Comm) error {
	run, got, want := t.prepare(ctx, c)
	if err := run(); err != nil {
		return fmt.Errorf("%+v: %w", t, err)
	}
	if !bytes.Equal(mem.Bytes(got), mem.Bytes(want)) {
		return fmt.Errorf("%+v: rank %d of %d has a wrong result", t, c.Rank(), c.Size())
	}
	return nil
}

// lastShort lists the lengths after which an operation changes its algorithm.
func lastShort(o operation, size int) []int {
	switch o {
	case barrier, allreduceValue:
		return nil
	case bcast:
		return []int{bcastLimit / affineSize}
	case reduce:
		return []int{size * shortBlockLimit / affineSize}
	case allreduce:
		if size == 2 {
			return []int{pairLimit / affineSize}
		}
		return []int{gatherAllLimit / affineSize / size, size * shortBlockLimit / affineSize}
	case alltoall:
		return []int{alltoallLimit / affineSize}
	}
	return []int{shortBlockLimit / affineSize}
}

func operations(yield func(operation) bool) {
	for o := range operation(len(operationNames)) {
		if !yield(o) {
			return
		}
	}
}
