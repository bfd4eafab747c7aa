package main

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/examples/internal/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func TestTheResidualIsSmall(t *testing.T) {
	for _, ranks := range []int{1, 2, 5} {
		var iterations int
		var residual float64
		_, err := fmt.Sscanf(jobtest.Output(t, ranks, "-n", "32"), "%d iterations, relative residual %g", &iterations, &residual)
		require.NoError(t, err)
		assert.Less(t, residual, 2*tolerance, "on %d ranks", ranks)
		assert.Less(t, iterations, 100, "on %d ranks", ranks)
	}
}

// The residual cannot show a wrong matrix, but a known solution can.
func TestThreeByThreeHasTheKnownSolution(t *testing.T) {
	const corner, side, centre = 11.0 / 16, 14.0 / 16, 18.0 / 16
	want := [][]float64{{corner, side, corner}, {side, centre, side}, {corner, side, corner}}
	require.NoError(t, btl.RunLocal(t.Context(), 3, func(ctx context.Context, c *btl.Comm) error {
		x, _, err := newGrid(c, 3).solve(ctx, slices.Repeat([]float64{1}, 3))
		assert.InDeltaSlice(t, want[c.Rank()], x, 1e-9)
		return err
	}))
}
