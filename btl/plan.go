package btl

import (
	"cmp"
	"slices"

	"github.com/gobtl/gobtl/btl/internal/ring"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

const (
	// A device's receive buffers and staging slots stay within these with
	// plannedPeers connected. With the rings, that is under 64 MiB.
	plannedPeers  = 1000
	receiveBudget = 32 << 20
	stagingBudget = 8 << 20

	minPayload      = 64
	fragmentPayload = 8 << 10 // wanted even where the eager limit is lower
	minReceives     = 3       // what the credit protocol needs
	maxReceives     = 128
	sharedReceives  = 1024
	sharedCredits   = 64 // what one peer may take from a shared queue
	piecesInFlight  = 8
)

// A plan divides a device's memory among its uses.
type plan struct {
	maxPayload   int
	shared       bool // receives come from one queue for all peers
	receives     int  // in that queue, or for each peer
	slots        int  // for staging
	slotsPerLink int
	rings        int
	ringSize     int
	cacheBytes   int
	pieceSize    int
	window       int // bytes that a link offers at once
}

// bufferSize is the size of a receive buffer or a staging slot.
func (p *plan) bufferSize() int { return mem.AlignUp(p.maxPayload+wire.Overhead, mem.CacheLine) }

// newPlan fits the settings to a device that may connect to so many peers. Where
// locked memory is limited, receives and the cache get a quarter each, and rings
// and staging an eighth. The rest is for the queues, and for others.
func newPlan(s *params.Settings, device *verbs.Attributes, peers int) plan {
	lockable := cmp.Or(device.Lockable, 1<<50)
	peers = min(max(peers, 1), plannedPeers)
	budget := min(receiveBudget, lockable/4)

	p := plan{maxPayload: max(s.EagerLimit, min(fragmentPayload, s.EagerRDMASize/4-wire.Overhead)), receives: maxReceives}
	p.maxPayload = min(p.maxPayload, device.MaxMessage-wire.Overhead, lockable/64-wire.Overhead)
	if len(s.ReceiveQueues) > 0 {
		// One queue pair serves a peer, so it takes the queue that holds any message.
		queue := slices.MaxFunc(s.ReceiveQueues, func(a, b params.Queue) int { return cmp.Compare(a.Size, b.Size) })
		p.maxPayload, p.receives = min(p.maxPayload, queue.Size-wire.Overhead), queue.Count
		p.shared, budget = queue.Shared && device.SharedDepth > 0, lockable/4
		if queue.Shared && !p.shared {
			budget = min(budget, receiveBudget)
		}
	} else if p.shared = device.SharedDepth > 0 && peers*sharedCredits*p.bufferSize() > budget; p.shared {
		p.receives = sharedReceives
	}
	if !p.shared {
		budget /= peers
		p.maxPayload = min(p.maxPayload, budget/(minReceives+1)-wire.Overhead)
		p.receives = min(p.receives, wire.MaxCredits)
	}
	p.maxPayload = max(p.maxPayload, minPayload)
	p.receives = max(min(p.receives, budget/p.bufferSize()), minReceives)

	p.slots = max(min(stagingBudget, lockable/8)/p.bufferSize(), 1)
	p.slotsPerLink = max(p.slots/min(peers, 8), 1)
	p.ringSize = mem.AlignUp(max(s.EagerRDMASize, ring.MinSize(p.maxPayload)), wire.RingUnit)
	p.rings = min(s.MaxEagerRDMA, lockable/8/p.ringSize)

	p.cacheBytes = min(s.RegCacheSize, lockable/4)
	p.pieceSize = min(s.RDMAPipelineFragSize, device.MaxMessage)
	p.window = piecesInFlight * p.pieceSize
	if device.Pins {
		// Half of the cache is left to sends, and a window holds two pieces at least.
		p.pieceSize = min(p.pieceSize, max(p.cacheBytes/4, 4<<10))
		p.window = min(p.window, max(p.cacheBytes/2, 1))
	}
	return p
}
