package mem_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/internal/mem"
)

// Copy changes its method at these lengths.
const shortestWide, longestWide = 512, 32 << 10

// margin is more than one step of any copy loop.
const margin = 256

var noise = func() []byte {
	noise := make([]byte, 4*longestWide)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return noise
}()

// requireSameAsCopy compares the bytes around the target too.
func requireSameAsCopy(t require.TestingT, dstOffset, dstLen, srcOffset, srcLen int) {
	src := noise[2*longestWide+srcOffset:][:srcLen]
	around := noise[:margin+mem.CacheLine+dstLen+margin]
	got, want := bytes.Clone(around), bytes.Clone(around)
	mem.Copy(got[margin+dstOffset:][:dstLen], src)
	copy(want[margin+dstOffset:][:dstLen], src)
	require.True(t, bytes.Equal(want, got), "%d bytes at offset %d into %d at offset %d", srcLen, srcOffset, dstLen, dstOffset)
}

func TestCopyIsCopyAtAnyLengths(t *testing.T) {
	length := rapid.OneOf(
		rapid.IntRange(shortestWide-margin, shortestWide+margin),
		rapid.IntRange(longestWide-margin, longestWide+margin),
		rapid.IntRange(0, longestWide),
	)
	offset := rapid.IntRange(0, mem.CacheLine-1)
	rapid.Check(t, func(t *rapid.T) {
		requireSameAsCopy(t, offset.Draw(t, "dstOffset"), length.Draw(t, "dstLen"), offset.Draw(t, "srcOffset"), length.Draw(t, "srcLen"))
	})
}

func TestCopyIsCopyAtEveryAlignment(t *testing.T) {
	for _, n := range []int{0, shortestWide - 1, shortestWide, shortestWide + 1, longestWide - 1, longestWide, longestWide + 1} {
		for dstOffset := range mem.CacheLine {
			for srcOffset := range mem.CacheLine {
				requireSameAsCopy(t, dstOffset, n, srcOffset, n)
			}
		}
	}
}
