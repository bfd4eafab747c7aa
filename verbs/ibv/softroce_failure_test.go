//go:build system

package ibv

import (
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func TestSoftRoCEPortDown(t *testing.T) {
	findPort(t, "rxe0") // this is the guest, and not a machine that matters
	run(t, "ip link add spare0 type veth peer name spare1")
	t.Cleanup(func() { run(t, "ip link delete spare0") })
	run(t, "ip link set spare1 up", "ip link set spare0 up", "ip address add 198.18.9.1/24 dev spare0", "rdma link add rxe9 type rxe netdev spare0")
	t.Cleanup(func() { run(t, "rdma link delete rxe9") }) // which would wait forever if librdmacm had opened it
	dev := openForTest(t, "rxe9", nil)
	q, _ := connected(t, dev, dev)
	prove(t, dev, q)
	require.NoError(t, dev.Arm())

	run(t, "ip link set spare0 down")
	require.True(t, readable(dev, patience))
	event := next(t, dev)
	assert.Equal(t, verbs.Completion{QP: verbs.EveryQP, Op: verbs.OpEvent, Err: event.Err}, event)
	require.ErrorContains(t, event.Err, "rxe9: port error: the port went down")
	require.NoError(t, dev.Arm())
	assert.False(t, readable(dev, 0))

	_, err := dev.NewQP(verbs.QPConfig{Capacity: small, MTU: 512, Peer: dev.Attributes().Locator})
	require.ErrorIs(t, err, event.Err)
	assert.Equal(t, verbs.PortDown, findPort(t, "rxe9").State)
	_, err = tryOpen(t, "rxe9", nil)
	require.ErrorContains(t, err, "state is down")
}

func TestSoftRoCEFlushesCarryTheFirstError(t *testing.T) {
	a, b := openForTest(t, "rxe0", nil), openForTest(t, "rxe1", nil)
	q, _ := connected(t, a, b)
	local, remote := alloc(t, a, 8), alloc(t, b, 8)
	require.NoError(t, q.PostRecv([]verbs.Receive{{ID: 9, Buffer: local.Segment(0, 8)}}))
	outside := verbs.Work{Op: verbs.OpWrite, Signal: true, Local: []verbs.Segment{local.Segment(0, 8)}, Remote: remote.Start.Add(1)}
	require.NoError(t, q.Post([]verbs.Work{outside, probe[0], probe[0]}))
	for range 4 {
		done := next(t, a)
		require.ErrorContains(t, done.Err, "rxe0 to rxe1@localhost: remote access error (status 10")
		assert.Equal(t, done.ID == 9, done.Op == verbs.OpRecv)
	}
}

func TestSoftRoCERetriesRunOut(t *testing.T) {
	a := openForTest(t, "rxe0", func(c *verbs.Config) { c.Timeout, c.RetryCount, c.RNRRetry = 15, 2, 1 })
	b := openForTest(t, "rxe1", nil)

	q, _ := connected(t, a, b)
	require.NoError(t, q.Post([]verbs.Work{{Op: verbs.OpSend, Signal: true}}))
	require.ErrorContains(t, next(t, a).Err, "ib_rnr_retry")

	q, peer := connected(t, a, b)
	require.NoError(t, peer.Close())
	require.NoError(t, q.Post(probe))
	require.ErrorContains(t, next(t, a).Err, "transport retry counter exceeded (status 12")
}

// This is how a caller gives up on a path that does not answer.
func TestSoftRoCECloseWithWorkOutstandingBesidePoll(t *testing.T) {
	for _, via := range []verbs.ConnectVia{verbs.ConnectVerbs, verbs.ConnectRDMACM} {
		dev := openForTest(t, "rxe0", connectVia(via))
		for range 10 {
			q, peer := connected(t, dev, dev)
			require.NoError(t, peer.Close())
			require.NoError(t, q.Post(slices.Repeat(probe, small.SendDepth)))
			var closing sync.WaitGroup
			closing.Go(func() { assert.NoError(t, q.Close()) })
			var out [4]verbs.Completion
			for range 200 {
				for _, done := range out[:dev.Poll(out[:])] {
					assert.Error(t, done.Err)
				}
			}
			closing.Wait()
			require.ErrorIs(t, q.Post(probe), os.ErrClosed)
		}
	}
}

func TestSoftRoCESharedBufferSurvivesCloseInMidMessage(t *testing.T) {
	const size = 256 << 10
	a, b := openForTest(t, "rxe0", nil), openForTest(t, "rxe1", nil)
	shared, err := b.NewSharedQueue(4)
	require.NoError(t, err)
	source, target := alloc(t, a, size), alloc(t, b, size)
	source.Bytes[0] = 1
	require.NoError(t, shared.PostRecv([]verbs.Receive{{ID: 7, Buffer: target.Segment(0, size)}}))
	qa, qb := newQP(t, a, b, verbs.QPConfig{Initiator: true}), newQP(t, b, a, verbs.QPConfig{Shared: shared})
	verbstest.Connect(t, qa, qb)

	// The second segment has a bad key, so the message starts and never ends.
	broken := []verbs.Segment{source.Segment(0, size/2), {Bytes: source.Bytes[size/2:], Key: source.LocalKey + 1}}
	require.NoError(t, qa.Post([]verbs.Work{{Op: verbs.OpSend, Signal: true, Local: broken}}))
	require.Error(t, next(t, a).Err)
	require.EqualValues(t, 1, target.Bytes[0])

	require.NoError(t, qb.Close())
	done := next(t, b)
	assert.Equal(t, verbs.Completion{ID: 7, Op: verbs.OpRecv, Err: done.Err}, done)
	require.Error(t, done.Err)
}
