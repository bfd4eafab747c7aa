package shm

import (
	"bytes"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/verbs"
)

func TestSpansOfEveryKind(t *testing.T) {
	const size = 1 << 16
	a, b := newPair(t)
	places := [][]byte{make([]byte, size), alloc(t, b, size).Bytes}
	rapid.Check(t, func(t *rapid.T) {
		want := [][]byte{noise(size, 1), noise(size, 2)}
		copy(places[0], want[0])
		copy(places[1], want[1])
		var writes, reads []verbs.Span
		sharedEvery := rapid.IntRange(1, 3*maxVectors).Draw(t, "sharedEvery")
		at := 0
		for i := range rapid.IntRange(0, 3*maxVectors).Draw(t, "spans") {
			kind := 0
			if (i+1)%sharedEvery == 0 {
				kind = 1
			}
			data := noise(rapid.IntRange(0, 300).Draw(t, "bytes"), byte(i))
			remote, shared := b.Locate(places[kind][at:][:len(data)])
			require.Equal(t, kind == 1, shared)
			writes = append(writes, verbs.Span{Local: data, Remote: remote})
			reads = append(reads, verbs.Span{Local: make([]byte, len(data)), Remote: remote})
			at += copy(want[kind][at:], data) + i%3
		}
		require.NoError(t, a.Write(writes))
		require.Equal(t, want, places)
		require.NoError(t, a.Read(reads))
		require.Equal(t, writes, reads)
	})
}

func TestDirectDoesNotAllocate(t *testing.T) {
	a, b := newPair(t)
	private, shared, local := make([]byte, 4096), alloc(t, b, 4096).Bytes, make([]byte, 4096)
	spans := make([]verbs.Span, 2)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		spans[0], spans[1] = verbs.Span{Local: local, Remote: locate(b, private)}, verbs.Span{Local: local, Remote: locate(b, shared)}
		if !a.Reaches(spans[0].Remote) || a.Read(spans) != nil || a.Write(spans) != nil {
			t.Fail()
		}
		a.Wake()
	}))
}

func TestBadPlacesAreErrors(t *testing.T) {
	a, b := newPair(t)
	pages, err := unix.Mmap(-1, 0, 2*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer func() { assert.NoError(t, unix.Munmap(pages)) }()
	require.NoError(t, unix.Mprotect(pages[os.Getpagesize():], unix.PROT_NONE))

	for name, at := range map[string]verbs.Remote{
		"nil":             {},
		"half mapped":     locate(b, pages).Add(os.Getpagesize() - 50),
		"the header":      {Addr: 0, Key: sharedKey},
		"across chunks":   {Addr: uint64(chunkEnd(0) - 50), Key: sharedKey},
		"beyond the file": {Addr: uint64(chunkStart(5)), Key: sharedKey},
		"wrapping":        {Addr: math.MaxUint64 - 50, Key: sharedKey},
	} {
		spans := []verbs.Span{{Local: make([]byte, 100), Remote: at}}
		assert.Error(t, a.Read(spans), name)
		assert.Error(t, a.Write(spans), name)
		_, err := a.Map(at, 100)
		assert.Error(t, err, name)
	}
	assert.NoError(t, a.Write([]verbs.Span{{Local: []byte{1}, Remote: locate(b, pages)}}), "the connection is as it was")

	region := alloc(t, b, 100)
	for _, n := range []int{101, -1} {
		_, err = a.Map(region.Start, n)
		assert.Error(t, err, n)
	}
}

func TestOnlyTheRightProcessIsReached(t *testing.T) {
	for name, spoil := range map[string]func(*verbs.Address){
		"unknown id":     func(to *verbs.Address) { to.PID = 0 },
		"wrong identity": func(to *verbs.Address) { to.Bytes[len(to.Bytes)-8] ^= 8 },
	} {
		a, b := newQP(t, openDevice(t, singleCopy)), newQP(t, openDevice(t, singleCopy))
		to := b.Address()
		to.PID = os.Getpid()
		spoil(&to)
		require.NoError(t, a.Connect(t.Context(), to))
		assert.False(t, a.Reaches(locate(b, make([]byte, 8))), name)
		assert.True(t, a.Reaches(alloc(t, b, 8).Start), name)
	}
}

func TestSingleCopyOff(t *testing.T) {
	off, on := connect(t, openDevice(t, verbs.Config{}), openDevice(t, singleCopy))
	private := make([]byte, 8)
	assert.False(t, off.Reaches(locate(on, private)))
	assert.False(t, on.Reaches(locate(off, private)))

	_, err := off.device.Register(private, verbs.Target)
	assert.ErrorIs(t, err, verbs.ErrResources)
	for use, buf := range map[verbs.Access][]byte{verbs.Source: private, verbs.Target: alloc(t, off, 8).Bytes} {
		region, err := off.device.Register(buf, use)
		require.NoError(t, err)
		assert.NoError(t, region.Close())
	}
}

func TestWakeOncePerArming(t *testing.T) {
	a, b := newPair(t)
	fd := b.device.Descriptor()
	a.Wake()
	assert.Zero(t, a.Asleep().Load())
	assert.False(t, readable(fd, 0))
	for range 3 {
		require.NoError(t, b.device.Arm())
		assert.False(t, readable(fd, 0))
		a.Wake()
		a.Wake()
		assert.NotZero(t, a.Asleep().Load())
		waiting, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
		require.NoError(t, err)
		assert.Equal(t, 1, waiting)
	}
	b.device.Disarm()
	assert.Zero(t, a.Asleep().Load())
}

func TestDelayedWakerLosesNoWakeUp(t *testing.T) {
	a, b := newPair(t)
	require.NoError(t, b.device.Arm())
	arming := a.Asleep().Load()
	_, err := unix.Write(a.peer.rope.fd, []byte{0})
	require.NoError(t, err)
	require.NoError(t, b.device.Arm())
	a.Asleep().CompareAndSwap(arming, rung) // the rest of the first pull

	a.Wake()
	assert.True(t, readable(b.device.Descriptor(), 0))
}

func TestMappedPagesAreNotReusedUnderThePeer(t *testing.T) {
	const size = 1 << 16
	a, b := newPair(t)
	ring := alloc(t, b, size)
	mapped, err := a.Map(ring.Start, size)
	require.NoError(t, err)
	copy(mapped, "hello")
	assert.True(t, bytes.HasPrefix(ring.Bytes, []byte("hello")))

	require.NoError(t, b.Close())
	require.NoError(t, ring.Close())
	other := alloc(t, b, size)
	copy(mapped, noise(size, 1))
	assert.True(t, isZero(other.Bytes))

	require.NoError(t, other.Close())
	require.NoError(t, a.Close())
	all := alloc(t, b, 2*size+os.Getpagesize())
	assert.Less(t, all.Start.Addr, ring.Start.Addr, "the pages come back once the peer has closed")
	assert.True(t, isZero(all.Bytes))
}

func TestClosedBlockIsLeftAlone(t *testing.T) {
	a, b := newPair(t)
	postRecv(t, b, alloc(t, b, 8))
	require.NoError(t, b.Close())
	reused := alloc(t, b, 1)
	require.Equal(t, uint64(b.pages.start), reused.Start.Addr)
	page := b.device.arena.bytes(b.pages)
	copy(page, noise(len(page), 1))

	send(t, a, []byte("late"))
	assert.NoError(t, a.Close(), "what lies where the peer's count was is not waited for")
	assert.Equal(t, noise(len(page), 1), page)
}

func TestPeerWritesNonsense(t *testing.T) {
	for name, arrival := range map[string]stamp{"too long": newStamp(0, sent, 9), "unknown kind": newStamp(0, 99, 0)} {
		a, b := newPair(t)
		postRecv(t, b, alloc(t, b, 8))
		a.peer.arrivals[0].Store(uint64(arrival))
		assert.Error(t, next(t, b.device).Err, name)
	}

	a, b := newPair(t)
	postRecv(t, b, alloc(t, b, 8))
	b.offers[0].offset.Store(1 << 40)
	send(t, a, []byte("lost"))
	assert.ErrorContains(t, next(t, a.device).Err, "outside the peer's shared memory")
}

func TestUnsealedMemoryIsRefused(t *testing.T) {
	d := openDevice(t, singleCopy)
	file, err := os.CreateTemp(t.TempDir(), "arena")
	require.NoError(t, err)
	defer file.Close()
	to := newQP(t, d).Address()
	to.Files[0] = file
	assert.ErrorContains(t, newQP(t, d).Connect(t.Context(), to), "not sealed")
}
