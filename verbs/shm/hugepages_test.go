package shm

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
)

// freshRegions returns n untouched regions that have carried nothing.
func freshRegions(t *testing.T, n int) []byte {
	room, err := unix.Mmap(-1, 0, (n+2)*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(room)) })
	for i := range tallies {
		tallies[i].Store(0)
	}
	grown.Store(0)

	room = room[-mem.Address(room)&(hugePage-1):]
	trial := room[n*hugePage:][:hugePage]
	trial[0] = 1
	if os.Getpagesize() != 4096 || absent(t, trial) == 0 || unix.Madvise(trial, unix.MADV_COLLAPSE) != nil {
		t.Skip("this kernel does not make 2 MiB pages on request, and only then")
	}
	return room[:n*hugePage]
}

func absent(t *testing.T, region []byte) int {
	n, ok := absentBytes(mem.Address(region))
	require.True(t, ok)
	return n
}

func carry(buf []byte, total int) {
	for range total / len(buf) {
		noteTraffic(buf, true)
	}
}

func TestSparseRegionsGrowWithinABudget(t *testing.T) {
	const regions, size = 8, 64 << 10
	memory := freshRegions(t, regions)
	var collapsed []bool
	for i := range regions {
		buf := memory[i*hugePage:][:size]
		copy(buf, noise(size, 1))
		carry(buf, collapseAfter-size)
		require.Equal(t, hugePage-size, absent(t, buf), "not busy yet")
		carry(buf, size)
		collapsed = append(collapsed, absent(t, buf) == 0)
		assert.True(t, bytes.Equal(noise(size, 1), buf))
	}
	assert.Equal(t, []bool{true, true, true, true, false, false, false, false}, collapsed)
}

func TestCoveredAndResidentRegionsNeedNoBudget(t *testing.T) {
	memory := freshRegions(t, 2)
	grown.Store(growthBudget)
	covered, resident := memory[:hugePage], memory[hugePage:]
	covered[0] = 1
	clear(resident[:hugePage-slightGrowth])

	carry(covered, collapseAfter)
	carry(resident[:4096], collapseAfter)
	assert.Zero(t, absent(t, covered))
	assert.Zero(t, absent(t, resident))

	require.NoError(t, unix.Madvise(covered[4096:], unix.MADV_DONTNEED))
	carry(covered, 2*collapseAfter)
	assert.NotZero(t, absent(t, covered), "it is not collapsed again soon")
	carry(covered, recollapseAfter)
	assert.Zero(t, absent(t, covered))
}
