package coll

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
)

func TestBadArgumentsSendNothingAndLeaveTheCommUsable(t *testing.T) {
	require.NoError(t, runJob(t, "shm", 2, func(ctx context.Context, c *btl.Comm) error {
		one, two, three := make([]int, 1), make([]int, 2), make([]int, 3)
		for want, err := range map[string]error{
			"Bcast: root 2: want a rank from 0 to 1": Bcast(ctx, c, 2, one),
			"Reduce: root -1":                        Reduce(ctx, c, -1, one, Sum),
			"op is nil":                              Allreduce(ctx, c, one, nil),
			"its field Name":                         Bcast(ctx, c, 0, []struct{ Name string }{{}}),
			"Gather: recv has 3 elements":            Gather(ctx, c, c.Rank(), one, three),
			"Scatter: send has 3 elements":           Scatter(ctx, c, c.Rank(), three, one),
			"Allgather: recv has 1 elements":         Allgather(ctx, c, one, one),
			"Gatherv: counts has 0 entries":          Gatherv(ctx, c, 0, one, two, nil),
			"Scatterv: counts[1] is -1":              Scatterv(ctx, c, 0, two, one, []int{3, -1}),
			"fits in memory":                         Scatterv(ctx, c, 0, two, one, []int{math.MaxInt, math.MaxInt}),
			"Allgatherv: send has 3 elements":        Allgatherv(ctx, c, three, two, []int{1, 1}),
			"a multiple of the 2 ranks":              Alltoall(ctx, c, three, make([]int, 3)),
			"overlap":                                Alltoall(ctx, c, three[:2], three[1:]),
			"recvCounts has 1 entries":               Alltoallv(ctx, c, two, []int{1, 1}, one, []int{1}),
			"sends itself 1 elements":                Alltoallv(ctx, c, two, []int{1, 1}, nil, []int{0, 0}),
		} {
			assert.ErrorContains(t, err, want)
		}
		assert.Zero(t, c.Stats()[0].Sent)
		return Barrier(ctx, c)
	}))
}

type step func(context.Context, *btl.Comm) error

// mismatches lists pairs of calls that must not pass for the same.
func mismatches(size int) map[string][2]step {
	pairs := map[string][2]step{}
	add := func(a, b trial) { pairs[fmt.Sprint(a, b)] = [2]step{a.check, b.check} }
	for o := range operations {
		short := trial{o, 0, 2, 1}
		add(short, trial{(o + 1) % operation(len(operationNames)), 0, 2, 1})
		for _, last := range lastShort(o, size) {
			add(short, trial{o, 0, 0, 1})
			add(short, trial{o, 0, 2 * last, 1})
			add(trial{o, 0, last, 1}, trial{o, 0, last + 2, 1})
		}
		if slices.Contains([]operation{bcast, reduce, gather, gatherv, scatter, scatterv}, o) {
			add(short, trial{o, size - 1, 2, 1})
		}
	}
	pairs["Dup"] = [2]step{Barrier, func(ctx context.Context, c *btl.Comm) error { _, err := c.Dup(ctx); return err }}
	pairs["types"] = [2]step{
		func(ctx context.Context, c *btl.Comm) error { return Allreduce(ctx, c, []int32{1}, Sum) },
		func(ctx context.Context, c *btl.Comm) error { return Allreduce(ctx, c, []float32{1}, Sum) },
	}
	return pairs
}

func TestRanksThatDifferAllGetAnError(t *testing.T) {
	for _, size := range []int{2, 3, 6} {
		pairs := mismatches(size)
		names := slices.Sorted(maps.Keys(pairs))
		errs := make([][]error, len(names))
		for i := range errs {
			errs[i] = make([]error, size)
		}
		require.NoError(t, runJob(t, "shm", size, func(ctx context.Context, c *btl.Comm) error {
			for i, name := range names {
				doomed, err := c.Dup(ctx)
				if err != nil {
					return err
				}
				second := 1 + i%(1<<size-2) // the ranks that make the second call, as bits: neither none nor all
				errs[i][c.Rank()] = pairs[name][second>>c.Rank()&1](ctx, doomed)
				assert.ErrorContains(t, Barrier(ctx, doomed), "an earlier collective", name)
			}
			return Barrier(ctx, c)
		}))
		for i, name := range names {
			assert.NotContains(t, errs[i], nil, name)
			if name != "Dup" { // which has errors of its own
				assert.ErrorIs(t, errors.Join(errs[i]...), ErrMismatch, name)
			}
		}
	}
}

func TestAMismatchNamesTheOtherCollective(t *testing.T) {
	require.NoError(t, runJob(t, "shm", 2, func(ctx context.Context, c *btl.Comm) error {
		if c.Rank() == 0 {
			assert.ErrorContains(t, Barrier(ctx, c), "rank 1 is in Allreduce")
		} else {
			assert.ErrorContains(t, Allreduce(ctx, c, []int{1}, Sum), "rank 0 is in Barrier")
		}
		return nil
	}))
}

func TestALostRankFailsEveryOther(t *testing.T) {
	const size = 5
	crash := errors.New("crash")
	for o := range operations {
		var errs [size]error
		err := runJob(t, "shm", size, func(ctx context.Context, c *btl.Comm) error {
			if err := Barrier(ctx, c); c.Rank() == int(o)%size {
				return errors.Join(err, crash)
			}
			// Only the loss may end the call, and not RunLocal's cancelling.
			errs[c.Rank()] = trial{o, 0, 2, 1}.check(context.WithoutCancel(ctx), c)
			return nil
		})
		require.ErrorIs(t, err, crash)
		for rank, err := range errs {
			if rank != int(o)%size {
				assert.Error(t, err, o)
			}
		}
		assert.ErrorIs(t, errors.Join(errs[:]...), btl.ErrPeerLost, o)
	}
}

func TestACancelledRankFailsThoseThatWaitForIt(t *testing.T) {
	for _, length := range []int{1, 1 << 16} {
		gaveUp := make(chan struct{})
		require.NoError(t, runJob(t, "shm", 4, func(ctx context.Context, c *btl.Comm) error {
			buf := slices.Repeat([]float32{1}, length)
			if c.Rank() == 1 {
				<-gaveUp
			}
			if c.Rank() == 0 {
				impatient, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
				defer cancel()
				assert.ErrorIs(t, Allreduce(impatient, c, buf, Sum), context.DeadlineExceeded)
				close(gaveUp)
			} else if err := Allreduce(ctx, c, buf, Sum); err != nil || c.Rank() == 2 {
				assert.ErrorIs(t, err, btl.ErrPeerLost)
			} else { // rank 0 had sent all that this one needed
				assert.Equal(t, slices.Repeat([]float32{4}, length), buf)
			}
			assert.Error(t, Barrier(ctx, c))
			_, err := c.SendRecv(ctx, c.Rank()^1, 0, []int{1}, c.Rank()^1, 0, []int{0})
			return err
		}))
	}
}

func TestASecondCollectiveAtOnceIsToldOfDup(t *testing.T) {
	require.NoError(t, runJob(t, "shm", 2, func(ctx context.Context, c *btl.Comm) error {
		return Allreduce(ctx, c, []int{1}, func(dst, a, b []int) {
			var second sync.WaitGroup
			second.Go(func() { assert.ErrorContains(t, Barrier(ctx, c), "Dup") })
			second.Wait()
			Sum(dst, a, b)
		})
	}))
}
