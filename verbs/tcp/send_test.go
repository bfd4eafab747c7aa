package tcp

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/verbs"
)

func TestPingPongHoldsNothingBack(t *testing.T) {
	a, b := pair(t)
	for range 100 {
		b.expect(8)
		a.post(inline(noise(1, 8)))
		b.awaitRecv(8)
		a, b = b, a
	}
	require.Nil(t, a.dev.timer)
	require.Nil(t, b.dev.timer)
	require.Nil(t, a.out.copied, "an idle queue pair keeps no buffer")
}

func TestBurstSharesSystemCallsAndNeedsNoPoll(t *testing.T) {
	const messages = 1000
	a, b := pair(t)
	for range messages {
		b.expect(1)
	}
	held := 0
	for range messages {
		if a.post(inline([]byte{1})); a.held() > 0 {
			held++
		}
	}
	require.Greater(t, held, 0)
	for range messages {
		b.awaitRecv(1)
	}
}

func TestBlockedOutputNeedsNoPoll(t *testing.T) {
	a, b := pair(t)
	a.narrow()
	b.narrow()
	message, inbox := noise(1, 1<<20), b.expect(1<<20)
	a.post(inline(message))
	require.Positive(t, a.held())
	clear(message)
	b.awaitRecv(len(inbox))
	require.True(t, bytes.Equal(noise(1, 1<<20), inbox))
}

func TestBlockedOutputWakesSleeper(t *testing.T) {
	a, b := pair(t)
	a.narrow()
	b.narrow()
	a.dev.delay = flushDelay // as if the timer were set, so that it never is
	readable := func() bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(a.dev.Descriptor()), Events: unix.POLLIN}}, 0)
		return n == 1
	}
	require.NoError(t, a.dev.Arm())
	a.post(verbs.Work{Op: verbs.OpWrite, Local: gather(noise(1, 4<<20)), Remote: b.target(make([]byte, 4<<20)).Start})
	require.Eventually(t, func() bool { a.dev.Poll(nil); return !readable() }, patience, time.Millisecond)
	require.Eventually(t, func() bool { b.dev.Poll(nil); return readable() }, patience, time.Millisecond)
}

// Copied, lent and directly sent bytes mix in any order on a socket that keeps filling.
func TestAnyMixArrivesIntact(t *testing.T) {
	a, b := pair(t)
	a.narrow()
	b.narrow()
	source := noise(1, 1<<20)
	size := rapid.OneOf(rapid.IntRange(0, 40), rapid.IntRange(copyBytes-30, nearBytes+30), rapid.IntRange(0, burstBytes/2))
	rapid.Check(t, func(t *rapid.T) {
		var want, got [][]byte
		for range rapid.IntRange(1, 60).Draw(t, "messages") {
			var parts [][]byte
			for _, n := range rapid.SliceOfN(size, 0, 3).Draw(t, "segments") {
				parts = append(parts, slices.Clone(source[len(want)+len(parts):][:n]))
			}
			message := slices.Concat(parts...)
			want, got = append(want, message), append(got, b.expect(len(message)))
			w := verbs.Work{Op: verbs.OpSend, Inline: rapid.Bool().Draw(t, "inline"), Local: gather(parts...)}
			if a.post(w); w.Inline {
				for _, part := range parts {
					clear(part)
				}
			}
			if poller := rapid.IntRange(0, 4).Draw(t, "poller"); poller < 2 {
				[]*device{a.dev, b.dev}[poller].Poll(nil)
			}
		}
		out := make([]verbs.Completion, 1)
		for i := 0; i < len(want); {
			a.dev.Poll(nil)
			if b.dev.Poll(out) == 1 {
				require.Equal(t, verbs.Completion{Op: verbs.OpRecv, Bytes: len(want[i])}, out[0])
				require.True(t, bytes.Equal(want[i], got[i]), "message %d", i)
				i++
			}
		}
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	a, _ := pair(t)
	for cause, w := range map[string]verbs.Work{
		"not a work request": {Op: verbs.OpRecv},
		"one segment":        {Op: verbs.OpRead},
		"4 segments":         inline(nil, nil, nil, nil),
		"inline bytes":       inline(make([]byte, roomy.Inline+1)),
	} {
		require.ErrorContains(t, a.Post([]verbs.Work{w}), cause)
	}
	require.ErrorContains(t, newEnd(t, a.dev, true).Post([]verbs.Work{inline()}), "not connected")
}
