package sys

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/verbs"
)

func TestEachWayOfFailing(t *testing.T) {
	f := &function{name: "ibv_call"}
	result := func(code int32) uintptr { return 0xdead<<32 | uintptr(uint32(code)) } // C leaves the upper half undefined
	require.NoError(t, f.check(result(0), unix.EIO))
	require.ErrorIs(t, f.check(result(-1), unix.EAGAIN), unix.EAGAIN)
	require.ErrorIs(t, f.check(result(-1), 0), unix.EINVAL)
	require.ErrorIs(t, f.check(result(int32(unix.ENOMEM)), unix.EIO), unix.ENOMEM)
	require.EqualError(t, f.check(result(-int32(unix.ENOMEM)), 0), "ibv_call: cannot allocate memory")
}

func TestMissingLibraryIsAnError(t *testing.T) {
	require.ErrorContains(t, (&library{file: "libgobtl-absent.so.1"}).load(), "load libgobtl-absent.so.1")
}

func TestChainsCarryEveryByteInOrder(t *testing.T) {
	c := &Caller{scratch: new(scratch)}
	source := make([]byte, MaxInline)
	for i := range source {
		source[i] = byte(i * 7)
	}
	rapid.Check(t, func(t *rapid.T) {
		gather := rapid.SampledFrom([]int{0, 1, 3, MaxGather}).Draw(t, "gather")
		work := verbs.Work{Op: verbs.OpWrite, Inline: rapid.Bool().Draw(t, "inline")}
		want := []byte{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, MaxInline/MaxGather), gather, gather).Draw(t, "lengths") {
			work.Local = append(work.Local, verbs.Segment{Bytes: source[len(want):][:n]})
			want = source[:len(want)+n]
		}
		batch := slices.Repeat([]verbs.Work{work}, rapid.SampledFrom([]int{1, 40, maxChain + 1}).Draw(t, "batch"))
		for i := range batch {
			batch[i].ID = verbs.WorkID(i)
		}

		n, seen := c.chainSends(batch), 0
		require.Positive(t, n)
		for wr := &c.sends[0]; wr != nil; wr = wr.Next {
			got := []byte{}
			for _, s := range unsafe.Slice(wr.SgList, wr.NumSge) {
				if s.Length == 0 {
					t.Fatal("an empty segment")
				}
				got = append(got, unsafe.Slice(pointer[byte](uintptr(s.Addr)), s.Length)...)
			}
			assert.Equal(t, want, got)
			assert.EqualValues(t, seen, wr.WrId)
			seen++
		}
		assert.Equal(t, n, seen)
	})
}
