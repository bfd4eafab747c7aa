package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/btl"
)

func TestCollectivesRunAndValidate(t *testing.T) {
	for _, b := range []Benchmark{Allreduce, Bcast, Alltoall} {
		for _, size := range []int{0, 60, 100_000} {
			t.Run(fmt.Sprint(b.Name, size), func(t *testing.T) {
				row := measure(t, b, 3, size, Options{Iterations: 2, Warmup: new(1), Validate: true, Alloc: true})
				assert.Equal(t, report.Pass, row.Validation)
				assert.Positive(t, measure(t, b, 2, size, Options{Time: time.Millisecond, Touch: true}).Value)
			})
		}
	}
	assert.Positive(t, measure(t, Barrier, 3, 0, Options{Iterations: 3, Warmup: new(1)}).Value)
}

func TestValidationNoticesACollectiveThatDidNotRun(t *testing.T) {
	for _, b := range []Benchmark{Allreduce, Bcast, Alltoall} {
		idle := b
		idle.Setup = func(t *Trial) (Loop, error) {
			loop, err := b.Setup(t)
			loop.Run = func(context.Context, int, int) error { return nil }
			return loop, err
		}
		assert.Equal(t, report.Fail, measure(t, idle, 2, 16, Options{Iterations: 1, Warmup: new(0), Validate: true}).Validation, b.Name)
	}
}

func TestCollectivesRefuseWhatTheyCannotMeasure(t *testing.T) {
	assert.ErrorContains(t, Allreduce.Check(6, Options{}), "multiple of 4")
	assert.ErrorContains(t, Barrier.Check(8, Options{}), "no data")
	assert.ErrorContains(t, Barrier.Check(0, Options{Validate: true}), "no data")
	require.NoError(t, btl.RunLocal(t.Context(), 3, func(ctx context.Context, c *btl.Comm) error {
		if c.Rank() == 2 {
			return nil
		}
		pair, err := NewGroup(c, 0, 1)
		if err == nil {
			_, refusal := Bcast.Measure(ctx, pair, 8, Options{})
			assert.ErrorContains(t, refusal, "Split")
		}
		return err
	}))
}
