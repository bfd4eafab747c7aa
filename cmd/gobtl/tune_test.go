package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/schollz/progressbar/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/params"
)

func TestTune(t *testing.T) {
	const mine = "# mine\n"
	path := useSiteFile(t, mine)
	read := func() string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	for _, ranks := range []int{0, 2} {
		got := onRanks(t, ranks, "shm", "tune", "-o", path)
		assert.Equal(t, 1, got.status)
		assert.Contains(t, got.stderr, "--force")
		assert.NotContains(t, got.stderr, "Tuning")
		assert.Equal(t, mine, read())
	}

	// That leaves one comparison to make.
	t.Setenv("GOBTL_EAGER_LIMIT", "16K")
	t.Setenv("GOBTL_EAGER_RDMA_SIZE", "1M")
	t.Setenv("GOBTL_MAX_INLINE_DATA", "256K")
	got := onRanks(t, 0, "shm", "tune", "--quick", "--force", "-o", path)
	require.Zero(t, got.status, got.stderr)
	assert.Empty(t, params.Check(path))
	assert.Contains(t, read(), "# off against on: ")
	assert.Contains(t, got.stderr, "eager_limit: left alone, since GOBTL_EAGER_LIMIT sets it")
}

func TestTuneTakesTwoRanks(t *testing.T) {
	got := onRanks(t, 3, "shm", "tune")
	assert.Equal(t, 1, got.status)
	assert.Equal(t, 1, strings.Count(got.stderr, "takes 2 ranks, but the launcher started 3"), got.stderr)
}

func TestRelayDrawsProgressAndKeepsTheFirstError(t *testing.T) {
	var out, bar strings.Builder
	r := &relay{out: &out, bar: progressbar.NewOptions(100, progressbar.OptionSetWriter(&bar))}
	fmt.Fprintf(r, "a finding\n"+progressLine+"gobtl: the cause\n  a detail\ngobtl: its effect\n", 1, 4)
	assert.Equal(t, "a finding\n", out.String())
	assert.Contains(t, bar.String(), "25%")
	assert.Equal(t, "the cause\n  a detail", r.complaint)
}
