package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gobtl/gobtl/examples/internal/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, main) }

func TestEachRankHearsFromTheOneBefore(t *testing.T) {
	assert.Equal(t, "rank 0 got 0, and the sum is 0\n", jobtest.Output(t, 1))
	assert.Equal(t, []string{
		"rank 0 got 2, and the sum is 3\n",
		"rank 1 got 0, and the sum is 3\n",
		"rank 2 got 1, and the sum is 3\n",
	}, slices.Sorted(strings.Lines(jobtest.Output(t, 3))))
}
