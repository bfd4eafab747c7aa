package coll

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/btl"
)

// runJob runs ranks that spin little, since there are more of them than processors.
func runJob(t *testing.T, device string, size int, fn func(context.Context, *btl.Comm) error) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := btl.RunLocal(ctx, size, fn, btl.WithSetting("devices", device), btl.WithSetting("spin_time", "5us"), btl.WithSetting("log", "error"))
	require.NoError(t, ctx.Err(), "the job hung: %v", err)
	return err
}

func checkAll(trials []trial) func(context.Context, *btl.Comm) error {
	return func(ctx context.Context, c *btl.Comm) error {
		for _, trial := range trials {
			if err := trial.check(ctx, c); err != nil {
				return err
			}
		}
		return nil
	}
}

// everyAlgorithm draws trials of each operation: empty, at and past each switch point, and of any length.
func everyAlgorithm(size int) *rapid.Generator[[]trial] {
	return rapid.Custom(func(t *rapid.T) (trials []trial) {
		for o := range operations {
			lengths := []int{0, rapid.IntRange(1, 20).Draw(t, "short")}
			for _, last := range lastShort(o, size) {
				lengths = append(lengths, last, last+1, rapid.IntRange(last, 2*last).Draw(t, "long"))
			}
			for _, length := range lengths {
				trials = append(trials, trial{o, rapid.IntRange(0, size-1).Draw(t, "root"), length, rapid.IntRange(0, 1<<20).Draw(t, "seed")})
			}
		}
		return rapid.Permutation(trials).Draw(t, "order")
	})
}

func TestEveryCollectiveGivesTheSerialResult(t *testing.T) {
	for i, device := range []string{"shm", "tcp", "model:qlogic"} {
		for size := 1; size <= 9; size++ {
			t.Run(fmt.Sprint(device, "/", size), func(t *testing.T) {
				require.NoError(t, runJob(t, device, size, checkAll(everyAlgorithm(size).Example(10*i+size))))
			})
		}
	}
}

func TestEveryRoot(t *testing.T) {
	for size := 2; size <= 9; size++ {
		var trials []trial
		for root := range size {
			for _, o := range []operation{bcast, reduce, gatherv, scatterv} {
				trials = append(trials, trial{o, root, 3, root})
			}
		}
		require.NoError(t, runJob(t, "shm", size, checkAll(trials)))
	}
}

func TestReductionsOfSeveralPasses(t *testing.T) {
	for _, size := range []int{2, 3} {
		length := 2*size*chunkSize/affineSize + 1 // the last pass leaves some ranks no elements
		require.NoError(t, runJob(t, "shm", size, checkAll([]trial{{allreduce, 0, length, 1}, {reduce, 1, length, 2}})))
	}
}

func TestAllreduceGivesTheSameBitsOnEveryRankAndRun(t *testing.T) {
	const size = 5
	for _, length := range []int{33, 1000, 10000} {
		var results [2 * size][]float64
		for run := range 2 {
			require.NoError(t, runJob(t, "shm", size, func(ctx context.Context, c *btl.Comm) error {
				random, buf := rand.New(rand.NewPCG(1, uint64(c.Rank()))), make([]float64, length)
				for i := range buf {
					buf[i] = math.Ldexp(random.NormFloat64(), random.IntN(40))
				}
				results[run*size+c.Rank()] = buf
				return Allreduce(ctx, c, buf, Sum)
			}))
		}
		for _, result := range results {
			assert.True(t, slices.Equal(results[0], result), "at length %d", length)
		}
	}
}

func TestOwnBlockMayLieInTheWholeBuffer(t *testing.T) {
	for _, n := range []int{2, shortBlockLimit} {
		require.NoError(t, runJob(t, "shm", 3, func(ctx context.Context, c *btl.Comm) error {
			want := trial{}.data(0, 0, 3*n)
			whole := make([]affine, 3*n)
			mine := whole[c.Rank()*n:][:n]
			copy(mine, want[c.Rank()*n:])
			assert.NoError(t, Gather(ctx, c, 1, mine, whole))
			assert.NoError(t, Scatter(ctx, c, 1, whole, mine))
			assert.NoError(t, Allgather(ctx, c, mine, whole))
			assert.True(t, slices.Equal(want, whole))
			return nil
		}))
	}
}

func TestNoRankLeavesABarrierEarly(t *testing.T) {
	const size = 5
	var arrived atomic.Int32
	require.NoError(t, runJob(t, "shm", size, func(ctx context.Context, c *btl.Comm) error {
		for late := range size {
			if c.Rank() == late {
				time.Sleep(5 * time.Millisecond)
			}
			arrived.Add(1)
			assert.NoError(t, Barrier(ctx, c))
			assert.GreaterOrEqual(t, int(arrived.Load()), size*(late+1))
		}
		return nil
	}))
}

func TestSplitCommsRunSideBySideAndMissWildcards(t *testing.T) {
	require.NoError(t, runJob(t, "shm", 5, func(ctx context.Context, c *btl.Comm) error {
		half, err := c.Split(ctx, c.Rank()%2, -c.Rank())
		if err != nil {
			return err
		}
		wildcard := c.Irecv(btl.AnySource, btl.AnyTag, make([]byte, 64))
		done := make(chan error)
		go func() { done <- checkAll(everyAlgorithm(half.Size()).Example(1))(ctx, half) }()
		assert.NoError(t, checkAll(everyAlgorithm(c.Size()).Example(2))(ctx, c))
		assert.NoError(t, <-done)
		wildcard.Cancel()
		_, err = wildcard.Wait(ctx)
		assert.ErrorIs(t, err, context.Canceled)
		return Barrier(ctx, c)
	}))
}

func TestShortCollectivesTakeLogarithmicSteps(t *testing.T) {
	const size, rounds = 64, 6
	require.NoError(t, runJob(t, "shm", size, func(ctx context.Context, c *btl.Comm) error {
		sent := func() int {
			s := c.Stats()[0].Sent
			return s.EagerRDMA + s.SendRecv + s.Rendezvous
		}
		for o := range operations {
			if o == alltoallv {
				continue // has a message for each rank
			}
			most := rounds
			if slices.Contains([]operation{reduce, gather, gatherv, scatter, scatterv}, o) {
				most += rounds // for the tree
			}
			before := sent()
			if err := (trial{o, 37, 2, 1}).check(ctx, c); err != nil {
				return err
			}
			assert.GreaterOrEqual(t, sent()-before, rounds, o)
			assert.LessOrEqual(t, sent()-before, most, o)
		}
		return nil
	}))
}

func TestNothingIsAllocatedInSteadyState(t *testing.T) {
	const calls = 50
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // as AllocsPerRun sets it
	for _, size := range []int{2, 3} {
		require.NoError(t, runJob(t, "shm", size, func(ctx context.Context, c *btl.Comm) error {
			// The count covers all ranks, since they share the process.
			measure := func(what any, run func() error) {
				must := func() {
					if err := run(); err != nil {
						t.Error(err)
					}
				}
				for range calls {
					must()
				}
				if c.Rank() == 0 {
					assert.Zero(t, testing.AllocsPerRun(calls, must), "%+v on %d ranks", what, size)
				} else {
					for range calls + 1 {
						must()
					}
				}
				assert.NoError(t, Barrier(ctx, c))
			}
			for o := range operations {
				lengths := []int{2}
				for _, last := range lastShort(o, size) {
					lengths = append(lengths, last+1)
				}
				for _, length := range lengths {
					trial := trial{o, 1, length, 1}
					run, _, _ := trial.prepare(ctx, c)
					measure(trial, run)
				}
			}
			floats := make([]float32, 100)
			measure("Sum", func() error { return Allreduce(ctx, c, floats, Sum) })
			measure("Max", func() error { _, err := AllreduceValue(ctx, c, 1.5, Max); return err })
			return nil
		}))
	}
}
