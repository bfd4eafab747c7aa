package shm

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

func bytesInUse(t require.TestingT, a *arena) int {
	var stat unix.Stat_t
	require.NoError(t, unix.Fstat(int(a.file.Fd()), &stat))
	return int(stat.Blocks) * 512
}

func TestArenaKeepsAllocationsApart(t *testing.T) {
	sizes := rapid.OneOf(rapid.IntRange(0, 20000), rapid.IntRange(hugePage-5000, 3*hugePage), rapid.IntRange(0, 100<<20))
	rapid.Check(t, func(t *rapid.T) {
		a, err := newArena()
		require.NoError(t, err)
		defer func() { require.NoError(t, a.close()) }()

		var live []extent
		t.Repeat(map[string]func(*rapid.T){
			"alloc": func(t *rapid.T) {
				n := sizes.Draw(t, "n")
				e, err := a.alloc(n)
				require.NoError(t, err)
				b, align := a.bytes(e), os.Getpagesize()
				if n >= hugePage {
					align = hugePage
				}
				require.GreaterOrEqual(t, len(b), n)
				require.GreaterOrEqual(t, e.start, headerSize)
				require.Zero(t, e.start%align+int(mem.Address(b))%align)
				require.False(t, slices.ContainsFunc(live, func(other extent) bool { return e.start < other.end && other.start < e.end }))
				at, shared := a.locate(b[1:])
				require.True(t, shared)
				require.Equal(t, uint64(e.start+1), at.Addr)

				require.Zero(t, b[0]|b[len(b)-1])
				b[0], b[len(b)-1] = 1, 1
				live = append(live, e)
			},
			"free": func(t *rapid.T) {
				if len(live) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(live)-1).Draw(t, "i")
				b := a.bytes(live[i])
				require.Equal(t, byte(1), b[0]&b[len(b)-1])
				a.recycle(live[i])
				live = slices.Delete(live, i, i+1)
			},
		})

		for _, e := range live {
			a.recycle(e)
		}
		var whole freeList
		for index := range maxChunks {
			if a.chunks.get(index) != nil {
				whole = append(whole, extent{max(chunkStart(index), headerSize), chunkEnd(index)})
			}
		}
		require.Equal(t, whole, a.free)
	})
}

func TestMemoryCostsOnlyWhileTouched(t *testing.T) {
	const size = 32 << 20
	d := openDevice(t, singleCopy)
	idle := bytesInUse(t, d.arena)
	region, err := d.Alloc(size)
	require.NoError(t, err)
	assert.Equal(t, idle, bytesInUse(t, d.arena))
	clear(region.Bytes)
	assert.Equal(t, idle+size, bytesInUse(t, d.arena))
	require.NoError(t, region.Close())
	assert.Equal(t, idle, bytesInUse(t, d.arena))
}

func TestAllocRefuses(t *testing.T) {
	d := openDevice(t, singleCopy)
	for _, n := range []int{1 << 45, math.MaxInt} {
		_, err := d.Alloc(n)
		assert.ErrorIs(t, err, verbs.ErrResources)
		assert.ErrorContains(t, err, "MiB of memory")
	}
	_, err := d.Alloc(-1)
	assert.ErrorContains(t, err, "negative")
	require.NoError(t, d.Close())
	_, err = d.Alloc(1)
	assert.ErrorIs(t, err, errClosed)
}

func TestRegionsOutliveTheDevice(t *testing.T) {
	mappings := func() int {
		maps, err := os.ReadFile("/proc/self/maps")
		require.NoError(t, err)
		return strings.Count(string(maps), "memfd:gobtl")
	}
	before := mappings()
	a, b := newPair(t)
	small, large := alloc(t, a, 100), alloc(t, a, 20<<20)
	copy(small.Bytes, "kept")
	require.NoError(t, a.device.Close())
	require.NoError(t, b.device.Close())

	require.NoError(t, large.Close())
	assert.Equal(t, "kept", string(small.Bytes[:4]))
	require.NoError(t, small.Close())
	assert.Equal(t, before, mappings())
}

func TestKeysRunOutAndComeBack(t *testing.T) {
	d := openDevice(t, singleCopy)
	d.regions.lastSlot = slotMask - 1
	last, err := d.Alloc(1)
	require.NoError(t, err)
	_, err = d.Alloc(1)
	require.ErrorIs(t, err, verbs.ErrResources)

	require.NoError(t, last.Close())
	again, err := d.Alloc(1)
	require.NoError(t, err)
	assert.NoError(t, d.header.regions.check(again.Start, 1))
	assert.Error(t, d.header.regions.check(last.Start, 1), "the slot's earlier key")
	assert.NoError(t, again.Close())
}
