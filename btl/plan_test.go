package btl

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/btl/internal/ring"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

func (p *plan) bufferBytes(peers int) int {
	receives := p.receives * peers
	if p.shared {
		receives = p.receives
	}
	return (receives+p.slots)*p.bufferSize() + min(p.rings, peers)*p.ringSize
}

func TestPlanForAThousandPeersStaysUnder64MiB(t *testing.T) {
	const peers, sendEntry, receiveEntry, completion = 1000, 128, 16, 64
	db, err := params.Load()
	require.NoError(t, err)
	s := db.Job().Settings
	for _, sharedDepth := range []int{0, 16383} {
		p := newPlan(&s, &verbs.Attributes{SharedDepth: sharedDepth, MaxMessage: 1 << 30, Pins: true}, peers)
		queues := peers*s.MaxSendWR*sendEntry + s.CQSize*completion
		if !p.shared {
			queues += peers * p.receives * receiveEntry
		}
		require.Less(t, p.bufferBytes(peers)+queues, 64<<20, "%+v", p)
	}
}

func TestPlanIsAlwaysWorkable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := params.Settings{
			EagerLimit: rapid.IntRange(0, 256<<10).Draw(t, "eager"), EagerRDMASize: rapid.IntRange(4<<10, 32<<20).Draw(t, "ring"),
			MaxEagerRDMA: 16, RegCacheSize: rapid.IntRange(0, 1<<30).Draw(t, "cache"), RDMAPipelineFragSize: 1 << 20,
		}
		if rapid.Bool().Draw(t, "site") {
			s.ReceiveQueues = params.Queues{{Shared: rapid.Bool().Draw(t, "shared"), Size: rapid.IntRange(1, 1<<20).Draw(t, "size"), Count: rapid.IntRange(1, 1<<16).Draw(t, "count")}}
		}
		device := verbs.Attributes{SharedDepth: rapid.IntRange(0, 1).Draw(t, "depth") << 14, MaxMessage: 64 << 10, Lockable: 8 << 20, Pins: true}
		peers := rapid.IntRange(1, 1000).Draw(t, "peers")
		p := newPlan(&s, &device, peers)
		require.GreaterOrEqual(t, p.receives, minReceives)
		require.GreaterOrEqual(t, p.ringSize, ring.MinSize(p.maxPayload))
		require.LessOrEqual(t, max(p.bufferSize(), p.pieceSize), device.MaxMessage)
		require.Positive(t, min(p.slots, p.slotsPerLink, p.pieceSize, p.window))
		require.LessOrEqual(t, p.bufferBytes(peers)+p.cacheBytes, device.Lockable*3/4)
	})
}
