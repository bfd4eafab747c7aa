package main

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/examples/internal/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func plateOn(t *testing.T, ranks, n, steps int) (plate []float64) {
	require.NoError(t, btl.RunLocal(t.Context(), ranks, func(ctx context.Context, c *btl.Comm) error {
		result, err := solve(ctx, c, n, steps)
		if c.Rank() == 0 {
			plate = result
		}
		return err
	}))
	return plate
}

func TestTwoStepsMatchTheFormula(t *testing.T) {
	assert.InDeltaSlice(t, []float64{0, 24, 0, 0, 4, 0, 0, 0, 0}, plateOn(t, 2, 3, 2), 1e-12)
}

func TestAnyNumberOfRanksGivesTheSamePlate(t *testing.T) {
	const n, steps = 7, 30
	want := plateOn(t, 1, n, steps)
	require.Positive(t, want[n*n-2], "heat reaches the last row")
	for ranks := 2; ranks <= n+2; ranks++ {
		assert.Equal(t, want, plateOn(t, ranks, n, steps), "on %d ranks", ranks)
	}
}

func TestProcessesPrintTheOneRankResult(t *testing.T) {
	want := jobtest.Output(t, 1, "-steps", "50")
	require.Contains(t, want, "mean temperature after 50 steps")
	assert.Equal(t, want, jobtest.Output(t, 3, "-steps", "50"))
}
