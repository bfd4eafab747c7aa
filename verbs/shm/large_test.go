//go:build system

package shm

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

// One process_vm_readv stops short of 2 GiB, and 32-bit counts end at 4 GiB.
// Each source is untouched but for its marks, so only the copy takes memory.
func TestSpansOfGigabytes(t *testing.T) {
	const markEvery = 1<<20 + 8
	sparse := func(t *testing.T, n int) []byte {
		b, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, unix.Munmap(b)) })
		return b
	}
	check := func(t *testing.T, dst []byte, transfer func(src []byte) error) {
		src := sparse(t, len(dst))
		for at := len(src) - 8; at >= 0; at -= markEvery {
			binary.LittleEndian.PutUint64(src[at:], ^uint64(at))
		}
		require.NoError(t, transfer(src))
		for at := len(dst) - 8; at >= 0; at -= markEvery {
			require.Equal(t, ^uint64(at), binary.LittleEndian.Uint64(dst[at:]))
		}
	}
	t.Run("read from a process", func(t *testing.T) {
		a, b := newPair(t)
		dst := sparse(t, 4<<30+1)
		check(t, dst, func(src []byte) error { return a.Read([]verbs.Span{{Local: dst, Remote: locate(b, src)}}) })
	})
	t.Run("write to an arena", func(t *testing.T) {
		a, b := newPair(t)
		dst := alloc(t, b, 2<<30+100)
		check(t, dst.Bytes, func(src []byte) error { return a.Write([]verbs.Span{{Local: src, Remote: dst.Start}}) })
	})
}
