package bench

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/mem"
)

// measure runs b on some members of a job, and checks that all get the same row.
func measure(t *testing.T, b Benchmark, ranks, size int, o Options, members ...int) report.Row {
	t.Helper()
	var mu sync.Mutex
	var rows []report.Row
	require.NoError(t, btl.RunLocal(t.Context(), ranks, func(ctx context.Context, c *btl.Comm) error {
		if len(members) > 0 && !slices.Contains(members, c.Rank()) {
			return nil
		}
		g, err := NewGroup(c, members...)
		if err != nil {
			return err
		}
		row, err := b.Measure(ctx, g, size, o)
		mu.Lock()
		defer mu.Unlock()
		rows = append(rows, row)
		return err
	}))
	for _, row := range rows {
		assert.Equal(t, rows[0], row)
	}
	return rows[0]
}

func TestEveryBenchmarkRunsWithEveryOption(t *testing.T) {
	few := Options{Iterations: 3, Warmup: new(1), Window: 4}
	validated, shared, timed := few, few, Options{Time: time.Millisecond, Window: 4, Touch: true}
	validated.Validate, validated.Repeats, validated.Percentiles = true, 1, []float64{50, 100}
	shared.Alloc, shared.Validate = true, true
	for _, b := range []Benchmark{Latency, MultiLatency, Bandwidth, BiBandwidth, MultiBandwidth} {
		ranks := 2
		if b.Ranks == ManyPairs {
			ranks = 4
		}
		for i, o := range []Options{few, validated, shared, timed} {
			t.Run(fmt.Sprint(b.Name, i), func(t *testing.T) {
				for _, size := range []int{0, 57, 100_000} {
					row := measure(t, b, ranks, size, o)
					assert.Equal(t, size, row.Size)
					assert.Equal(t, size > 0 || b.Unit == report.Microseconds, row.Value > 0)
					assert.Equal(t, o.Validate, row.Validation == report.Pass)
					assert.Len(t, row.Percentiles, len(o.Percentiles))
				}
			})
		}
	}
}

func TestAnyTwoRanksMakeAPair(t *testing.T) {
	row := measure(t, Bandwidth, 4, 64, Options{Iterations: 2, Validate: true}, 3, 1)
	assert.Equal(t, report.Pass, row.Validation)
}

// wrap returns b with each rank's loop changed by edit.
func wrap(b Benchmark, edit func(*Trial, *Loop)) Benchmark {
	setup := b.Setup
	b.Setup = func(t *Trial) (Loop, error) {
		loop, err := setup(t)
		edit(t, &loop)
		return loop, err
	}
	return b
}

func TestValidationNoticesOneStaleIteration(t *testing.T) {
	for _, b := range []Benchmark{Latency, Bandwidth, BiBandwidth} {
		stale := wrap(b, func(t *Trial, loop *Loop) {
			fill := loop.Fill
			loop.Fill = func(iteration int) {
				if iteration != 2 || !t.Group.Initiates() {
					fill(iteration)
				}
			}
		})
		row := measure(t, stale, 2, 100, Options{Iterations: 5, Warmup: new(0), Validate: true})
		assert.Equal(t, report.Fail, row.Validation, b.Name)
	}
}

func TestATimedRunDoublesWholeLoops(t *testing.T) {
	for _, c := range []struct {
		Benchmark
		want [][2]int
	}{
		{Latency, [][2]int{{0, 0}, {0, 4}, {0, 0}, {0, 8}, {-1, 0}, {0, 16}}},
		{Bandwidth, [][2]int{{-1, 0}, {0, 4}, {-1, 0}, {0, 8}, {-2, 0}, {0, 16}}},
	} {
		const limit = 400 * time.Millisecond
		var calls [][2]int
		recorded := wrap(c.Benchmark, func(t *Trial, loop *Loop) {
			loop.Run = func(_ context.Context, first, end int) error {
				if t.Group.Initiates() {
					calls = append(calls, [2]int{first, end})
					if end == 4 || end == 16 { // the first trial does not count, however long
						time.Sleep(limit)
					}
				}
				return nil
			}
		})
		row := measure(t, recorded, 2, 8, Options{Time: limit})
		require.GreaterOrEqual(t, len(calls), 4) // a loaded machine may make the second trial long enough
		assert.Equal(t, c.want[:len(calls)], calls)
		assert.Equal(t, calls[len(calls)-1][1], row.Iterations)
	}
}

func TestWarmUpIsNotTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop := Loop{Run: func(_ context.Context, first, end int) error {
			time.Sleep(time.Duration(end-first) * time.Second)
			return nil
		}}
		for _, timer := range []timer{timeWhole, measurement{}.timeEach} {
			got, err := timer(t.Context(), loop, Counts{Iterations: 7, Warmup: 3})
			require.NoError(t, err)
			assert.Equal(t, 7*time.Second, got.total)
		}
	})
}

func TestFormulas(t *testing.T) {
	latency, _ := measurement{Benchmark: MultiLatency}.combine([]result{{2, 2e-6, false}, {2, 4e-6, false}, {0, 9, false}, {0, 9, false}})
	assert.InDelta(t, 1.5, latency, 1e-9)

	bandwidth, rate := measurement{Benchmark: MultiBandwidth, size: 1000}.combine([]result{{64, 1e-3, false}, {64, 3e-3, false}, {}, {}})
	assert.InDelta(t, 64, bandwidth, 1e-9)
	assert.InDelta(t, 64000, rate, 1e-6)

	link := report.Route{DataRate: 100}
	assert.InDelta(t, 80, Bandwidth.LinkPercent(10000, link), 1e-9)
	assert.InDelta(t, 40, BiBandwidth.LinkPercent(10000, link), 1e-9)
	assert.Zero(t, Bandwidth.LinkPercent(10000, report.Route{}))

	tens := []int{10, 20, 30, 40, 50, 60, 70, 80, 90, 100}
	for percent, want := range map[float64]int{0.1: 10, 50: 50, 90: 90, 99: 100, 100: 100} {
		assert.Equal(t, want, nearestRank(tens, percent))
	}
}

func TestCountsFollowOSU(t *testing.T) {
	assert.Equal(t, Counts{10000, 100}, Latency.counts(8192, Options{}))
	assert.Equal(t, Counts{1000, 10}, Latency.counts(8193, Options{}))
	assert.Equal(t, Counts{5, 0}, Bandwidth.counts(1<<20, Options{Iterations: 5, Warmup: new(0)}))
}

func TestSizes(t *testing.T) {
	assert.Equal(t, []int{0, 1, 2, 4}, Sizes(0, 7))
	assert.Equal(t, []int{0}, Sizes(0, 0))
	assert.Equal(t, []int{57, 114}, Sizes(57, 114))
	assert.Len(t, Sizes(1, math.MaxInt), 63)
}

func TestBuffersAreAlignedAndSeparateOnlyWhenAsked(t *testing.T) {
	for _, separate := range []bool{false, true} {
		messages, err := (&Trial{Size: 57, Window: 3, Options: Options{Touch: separate}}).messages()
		require.NoError(t, err)
		assert.Zero(t, mem.Address(messages[0])%pageSize)
		assert.Equal(t, separate, mem.Address(messages[2]) == mem.Address(messages[0])+2*57)
	}
}

func TestPatternCoversEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.IntRange(0, 1000)
		p := Pattern{number.Draw(t, "sender"), number.Draw(t, "iteration"), number.Draw(t, "slot")}
		message := make([]byte, rapid.IntRange(1, 100).Draw(t, "size"))
		p.Fill(message)
		require.True(t, p.Matches(message))
		if len(message) >= 16 {
			assert.False(t, p.Matches(message[8:]))
			assert.False(t, Pattern{p.Sender + 1, p.Iteration, p.Slot}.Matches(message))
			assert.False(t, Pattern{p.Sender, p.Iteration + 1, p.Slot}.Matches(message))
			assert.False(t, Pattern{p.Sender, p.Iteration, p.Slot + 1}.Matches(message))
		}
		message[rapid.IntRange(0, len(message)-1).Draw(t, "index")] ^= rapid.ByteMin(1).Draw(t, "damage")
		assert.False(t, p.Matches(message))
	})
}

func TestBadGroups(t *testing.T) {
	require.NoError(t, btl.RunLocal(t.Context(), 3, func(ctx context.Context, c *btl.Comm) error {
		for _, ranks := range [][]int{{c.Rank(), c.Rank()}, {c.Rank(), 3}, {c.Rank(), -1}, {(c.Rank() + 1) % 3}} {
			_, err := NewGroup(c, ranks...)
			assert.Error(t, err, ranks)
		}
		all, err := NewGroup(c)
		_, wrongSize := Latency.Measure(ctx, all, 8, Options{})
		assert.ErrorContains(t, wrongSize, "exactly 2 ranks, not 3")
		return err
	}))
}
