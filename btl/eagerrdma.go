package btl

import (
	"slices"

	"github.com/gobtl/gobtl/btl/internal/ring"
	"github.com/gobtl/gobtl/btl/internal/wire"
)

// A ring costs memory and polling time, so only some peers get one: all of them
// at connection if the job is small enough, and otherwise the first to be busy.

// countTowardsRing notes a record that came as a send.
func (l *link) countTowardsRing() {
	if l.untilRing--; l.untilRing != 0 || !l.reserveRing() {
		return
	}
	e := l.engine
	l.unlocked++
	go func() {
		offer := l.makeRing()
		e.mu.Lock()
		defer e.mu.Unlock()
		if l.unlocked--; offer != nil {
			l.say(offer)
			e.nudge()
		}
	}()
}

func (l *link) reserveRing() bool {
	if !l.usesRings || l.deaf || l.ringRegion != nil || l.device.ringsLeft == 0 {
		return false
	}
	l.device.ringsLeft--
	return true
}

// makeRing allocates a reserved ring and returns the offer of it, or nil. It is called without the lock.
func (l *link) makeRing() *wire.Control {
	region, err := l.device.alloc(l.device.plan.ringSize)
	if err != nil {
		l.device.warnOfLockedMemory(err)
		return nil
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.ringRegion, l.in = region, ring.NewReader(region.Bytes, l.maxPayload)
	offer := &wire.Control{Kind: wire.RingOffer, Length: len(region.Bytes)}
	offer.SetRemote(region.Start)
	return offer
}

func (l *link) onRingOffer(offer *wire.Control) bool {
	if l.out.Active() || offer.Length < ring.MinSize(l.maxPayload) || offer.Length%wire.RingUnit != 0 {
		return false
	}
	l.nextRing = new(*offer)
	l.block()
	return true
}

// switchToRing sends the last send and takes up the offered ring. It reports whether there was room.
func (l *link) switchToRing() bool {
	if !l.emit(wire.WithControl(0), &wire.Control{Kind: wire.RingStart}, nil) {
		return false
	}
	l.writeToRing()
	return true
}

func (l *link) writeToRing() {
	var mapped []byte
	if l.direct != nil {
		mapped, _ = l.direct.Map(l.nextRing.Remote(), l.nextRing.Length) // work requests serve as well
	}
	l.out, l.outAt = ring.NewWriter(l.nextRing.Length, l.maxPayload, mapped), l.nextRing.Remote()
	if l.nextRing = nil; mapped != nil {
		l.storeLimit = min(l.eagerLimit, l.inline-2*wire.WordSize) + 1
	}
}

// onRingStart begins to poll the ring, where the device allows that.
func (l *link) onRingStart() bool {
	e := l.engine
	if !l.in.Active() || l.polled {
		return false
	}
	if l.granted.Ordered {
		l.polled, e.rings = true, append(slices.Clip(e.rings), l)
	}
	return true
}
