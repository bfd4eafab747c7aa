package btl

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gobtl/gobtl/btl/internal/ring"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
)

// A link is the queue pair to one peer, and all the flow control on it. Records
// travel as sends until the receiver offers a ring, and only in the ring from
// then on, so they arrive in the order sent.
type link struct {
	engine *engine
	peer   *peer
	device *device

	// Output.
	open       bool // both ends have finished setting it up
	wentInline bool // the last record did
	isBlocked  bool
	out        ring.Writer
	outAt      verbs.Remote
	inline     int // the largest inline record
	eagerLimit int
	storeLimit int // messages below this are eager, and are stored into a mapped ring
	borrowed   int // bytes of the peer's unexpected limit that are left to spend
	credits    int // receives that are posted at the peer
	controls   store.Queue[wire.Control]
	nextRing   *wire.Control // an offer to take up
	sendQueue

	// Input.
	in         ring.Reader
	ringRegion *verbs.Region
	polled     bool // it is among the engine's rings
	unread     int  // ring writes that have completed, less records read; of no meaning on a Direct link
	untilRing  int  // records to go before the peer is offered a ring
	receives   *receivePool
	owed       int // credits not yet returned
	grantAt    int // how many of those are worth a send of their own
	lent       int
	repaid     int // part of lent that is free again, though the peer does not know

	rendezvous
	neighbour

	pings, pongs uint64

	// Fixed by the handshake.
	qp         verbs.QP
	tag        verbs.QPTag
	granted    verbs.Granted
	far        deviceCard
	maxPayload int
	usesRings  bool

	err      error      // the first failure; nothing is sent after it
	deaf     bool       // nothing more is read either
	proof    chan error // the outcome of the first work request
	unlocked int        // chores that are using the link without the lock
	shutOnce sync.Once
}

// fail records that the link is broken. The peer is lost a moment later, once
// the caller's work is done and what has arrived is delivered.
func (l *link) fail(cause error) {
	if l.err != nil {
		return
	}
	l.err = fmt.Errorf("between %s and its %s: %w", l.device.name, l.far.Name, cause)
	if l.open {
		l.engine.sever(l.peer, l.err)
	} else {
		l.prove(l.err)
	}
}

// reject fails the link for something that no correct peer sends.
func (l *link) reject(format string, args ...any) {
	l.fail(fmt.Errorf("protocol violation: "+format, args...))
	l.deafen()
}

func (l *link) deafen() {
	l.deaf, l.polled = true, false
	l.engine.rings = slices.DeleteFunc(slices.Clone(l.engine.rings), func(other *link) bool { return other == l })
}

// shut frees the link, and then ends its transfers with reason, since only then
// are their buffers safe from the peer. It is called without the lock.
func (l *link) shut(reason error) {
	l.shutOnce.Do(func() {
		e, d := l.engine, l.device
		e.mu.Lock()
		if l.err == nil {
			l.err = reason
		}
		l.deafen()
		d.detach(l)
		for l.unlocked > 0 {
			e.mu.Unlock()
			time.Sleep(50 * time.Microsecond)
			e.mu.Lock()
		}
		e.mu.Unlock()

		var err error
		if l.qp != nil {
			err = l.qp.Close()
		}

		e.mu.Lock()
		l.abandonWork()
		l.abandonTransfers(reason)
		regions := []*verbs.Region{l.ringRegion, l.board}
		if l.ringRegion != nil {
			d.ringsLeft++
		}
		if l.receives != nil && l.receives != d.shared {
			regions = append(regions, l.receives.region)
		}
		e.nudge()
		e.mu.Unlock()

		if err = errors.Join(err, closeRegions(regions)); err != nil {
			e.log.Warn().Err(err).Int("peer", l.peer.rank).Msg("cannot free a connection")
		}
	})
}

func closeRegions(regions []*verbs.Region) (err error) {
	for _, region := range regions {
		if region != nil {
			err = errors.Join(err, region.Close())
		}
	}
	return err
}
