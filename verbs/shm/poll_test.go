package shm

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gobtl/gobtl/verbs"
)

// manyPeers returns a device with n queue pairs, tagged from 0 and with all their receives posted, and their other ends.
func manyPeers(t testing.TB, n int) (*device, []*queuePair) {
	hub, rim := openDevice(t, singleCopy), openDevice(t, singleCopy)
	senders := make([]*queuePair, n)
	for i := range senders {
		var q *queuePair
		q, senders[i] = connect(t, hub, rim)
		q.tag = verbs.QPTag(i)
		inbox := alloc(t, q, 8)
		for range usual.RecvDepth {
			postRecv(t, q, inbox)
		}
	}
	return hub, senders
}

func TestPollFindsQuietAndRecentPeers(t *testing.T) {
	const peers = 40
	d, senders := manyPeers(t, peers)
	out := make([]verbs.Completion, peers)
	pollsToFind := func(i int) (polls int) {
		send(t, senders[i], nil)
		for polls = 1; d.Poll(out) == 0; polls++ {
			require.LessOrEqual(t, polls, peers/sweepWidth)
		}
		require.Equal(t, verbs.QPTag(i), out[0].QP)
		return polls
	}
	assert.Greater(t, pollsToFind(30), 1)
	assert.Equal(t, 1, pollsToFind(30))

	for range recentFor + 1 {
		d.Poll(out)
	}
	assert.Zero(t, d.recents)

	for _, q := range senders {
		send(t, q, nil)
	}
	require.NoError(t, d.Arm())
	assert.Equal(t, peers, d.Poll(out), "an armed device looks at all")
}

func TestFloodStarvesNobody(t *testing.T) {
	d, senders := manyPeers(t, 10)
	for range usual.RecvDepth {
		send(t, senders[1], nil)
	}
	out := make([]verbs.Completion, 1)
	require.Equal(t, 1, d.Poll(out))
	send(t, senders[0], nil)
	for range usual.RecvDepth - 2 {
		if d.Poll(out); out[0].QP == 0 {
			return
		}
	}
	t.Error("the flood kept the other message waiting")
}

func TestSequenceWraps(t *testing.T) {
	for _, start := range []uint32{1<<24 - 32, 1<<32 - 32} {
		a, b := newPair(t)
		b.posted, b.reaped, a.peer.sent = start, start, start
		inbox := alloc(t, b, 1)
		for i := range byte(100) {
			postRecv(t, b, inbox)
			require.Zero(t, b.device.Poll(make([]verbs.Completion, 1)))
			send(t, a, []byte{i})
			require.NoError(t, next(t, b.device).Err)
			require.Equal(t, i, inbox.Bytes[0])
		}
	}
}

// This can fail only under the race detector.
func TestSendHappensBeforeItsReceive(t *testing.T) {
	a, b := newPair(t)
	postRecv(t, b, alloc(t, b, 8))
	var shared int
	var sender errgroup.Group
	sender.Go(func() error {
		shared = 1
		return a.Post([]verbs.Work{{Op: verbs.OpSend}})
	})
	for out := make([]verbs.Completion, 1); b.device.Poll(out) == 0; {
		runtime.Gosched()
	}
	assert.Equal(t, 1, shared)
	assert.NoError(t, sender.Wait())
}

func BenchmarkIdlePoll(b *testing.B) {
	for _, peers := range []int{1, 2, 8, 200} {
		b.Run(fmt.Sprint(peers), func(b *testing.B) {
			d, _ := manyPeers(b, peers)
			out := make([]verbs.Completion, 16)
			for b.Loop() {
				d.Poll(out)
			}
		})
	}
}

func BenchmarkSendAndReceive(b *testing.B) {
	from, to := newPair(b)
	receives := []verbs.Receive{{Buffer: alloc(b, to, 8).Segment(0, 8)}}
	sends := []verbs.Work{{Op: verbs.OpSend, Inline: true, Local: []verbs.Segment{{Bytes: make([]byte, 8)}}}}
	out := make([]verbs.Completion, 16)
	for b.Loop() {
		if to.PostRecv(receives) != nil || from.Post(sends) != nil || to.device.Poll(out) != 1 {
			b.Fatal("the message did not arrive")
		}
	}
}

func BenchmarkLocate(b *testing.B) {
	q, _ := newPair(b)
	buf := make([]byte, 64<<10)
	for b.Loop() {
		q.Locate(buf)
	}
}
