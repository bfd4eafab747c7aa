package tcp

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

func frame(h header, payload string) []byte {
	h.length += len(payload)
	return append(h.append(nil), payload...)
}

// An outcome is all that a stream of frames did to its receiver.
type outcome struct {
	arrivals []verbs.Completion
	memory   []byte
}

// feed gives a queue pair stream in pieces, then its end. The receiver has two
// receives and a region of 16 bytes each, with key 1, and 16 spare bytes around each.
func feed(t *testing.T, stream []byte, piece int) outcome {
	d := &device{qps: map[qpNumber]*qp{}}
	require.NoError(t, d.openPoller())
	defer func() { require.NoError(t, d.bell.Close()) }()
	defer d.stopTimer()
	e := newEnd(t, d, true)
	defer e.Close()
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(sockets[1])
	require.NoError(t, e.attach(sockets[0], "a test"))

	o := outcome{memory: make([]byte, 7*16)}
	e.target(o.memory[16:32])
	require.NoError(t, e.PostRecv([]verbs.Receive{{ID: 1, Buffer: gather(o.memory[48:64])[0]}, {ID: 2, Buffer: gather(o.memory[80:96])[0]}}))
	for part := range slices.Chunk(stream, piece) {
		_, _ = unix.SendmsgN(sockets[1], part, nil, nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT) // refused once the receiver has failed
		for c := make([]verbs.Completion, 1); d.Poll(c) == 1; {
			o.arrivals = append(o.arrivals, c[0])
		}
	}
	require.NoError(t, unix.Shutdown(sockets[1], unix.SHUT_WR))
	failed := func(c verbs.Completion) bool { return c.Err != nil }
	for !slices.ContainsFunc(o.arrivals, failed) {
		o.arrivals = append(o.arrivals, e.next())
	}
	o.arrivals = o.arrivals[:slices.IndexFunc(o.arrivals, failed)]
	for spare := 0; spare < len(o.memory); spare += 32 {
		require.Equal(t, make([]byte, 16), o.memory[spare:spare+16])
	}
	return o
}

var (
	sendFrame  = frame(header{kind: kindSend}, "first")
	writeFrame = frame(header{kind: kindWriteImm, remote: verbs.Remote{Addr: 10, Key: 1}, imm: 7}, "second")
)

func TestOnlyWholeMessagesPrecedeTheEnd(t *testing.T) {
	stream := slices.Concat(sendFrame, writeFrame)
	all := []verbs.Completion{{ID: 1, Op: verbs.OpRecv, Bytes: 5}, {ID: 2, Op: verbs.OpRecvImm, Imm: 7}}
	for cut := range len(stream) + 1 {
		whole := min(cut/len(sendFrame), 1) + cut/len(stream)
		for _, piece := range []int{1, 7, 100} {
			require.Equal(t, all[:whole], feed(t, stream[:cut], piece).arrivals, "cut at %d, in pieces of %d", cut, piece)
		}
	}
}

// No stream touches memory that was not offered, and how it is cut up makes no difference.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(sendFrame, writeFrame, sendFrame), uint8(3))
	f.Add(slices.Concat(frame(header{kind: kindRead, length: 16, remote: verbs.Remote{Key: 1}}, ""), sendFrame), uint8(0))
	f.Add(frame(header{kind: kindWrite, remote: verbs.Remote{Addr: 1<<64 - 1, Key: 1}}, "wraps"), uint8(9))
	f.Add(frame(header{kind: kindReply}, "unasked"), uint8(1))
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) {
		stream = stream[:min(len(stream), 2048)]
		require.Equal(t, feed(t, stream, len(stream)+1), feed(t, stream, int(piece)+1))
	})
}

func TestMessagesOutliveAFailedSend(t *testing.T) {
	a, b := pair(t)
	a.expect(4)
	b.expect(4)
	a.post(inline([]byte("late"))) // unread, so that closing resets the connection
	b.post(inline([]byte("last")))
	require.NoError(t, b.Close())
	require.Eventually(t, func() bool {
		a.post(verbs.Work{Op: verbs.OpWrite})
		a.dev.mu.Lock()
		defer a.dev.mu.Unlock()
		return a.sendErr != nil
	}, patience, time.Millisecond)
	a.awaitRecv(4)
	a.awaitFailure("tcp: connection to 127.0.0.1:")
}

func TestRegionClosedInMidTransfer(t *testing.T) {
	const size = 8 << 20
	for _, op := range []verbs.Op{verbs.OpWrite, verbs.OpRead} {
		a, b := pair(t)
		a.narrow()
		b.narrow()
		region := b.target(make([]byte, size))
		a.post(verbs.Work{Op: op, Local: gather(noise(1, size)), Remote: region.Start})
		require.Eventually(t, func() bool { b.dev.Poll(nil); return b.in.length == size }, patience, time.Millisecond)
		require.NoError(t, region.Close())
		clear(region.Bytes)
		require.Eventually(t, func() bool { a.dev.Poll(nil); b.dev.Poll(nil); return b.hasFailed() }, patience, time.Millisecond)
		b.awaitFailure("names no region")
		require.True(t, bytes.Equal(make([]byte, size), region.Bytes))
	}
}

func (e end) hasFailed() bool {
	e.dev.mu.Lock()
	defer e.dev.mu.Unlock()
	return e.err != nil
}

func TestBusySocketsStarveNobodyAndCoolDown(t *testing.T) {
	devA, devB := openForTest(t, oneHost), openForTest(t, oneHost)
	for range maxHot + 2 {
		a, b := join(t, devA, devB)
		for range 2 * warmAfter {
			b.expect(0)
			a.post(inline())
			b.awaitRecv(0)
		}
		require.NotEmpty(t, devB.hot)
		require.LessOrEqual(t, len(devB.hot), maxHot)
	}
	for range 2 * coolAfter {
		devB.Poll(nil)
	}
	require.Empty(t, devB.hot)
}
