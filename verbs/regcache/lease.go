package regcache

import (
	"time"

	"github.com/gobtl/gobtl/verbs"
)

// A Lease keeps a buffer registered until Release. The zero Lease is of no bytes.
type Lease struct {
	entry *entry
	n     int
}

// Segment is the buffer, for this end's work requests.
func (l Lease) Segment() verbs.Segment {
	if l.entry == nil {
		return verbs.Segment{}
	}
	return l.entry.region.Segment(0, l.n)
}

// Remote is how peers name the start of a buffer that was acquired as a Target.
func (l Lease) Remote() verbs.Remote {
	if l.entry == nil {
		return verbs.Remote{}
	}
	return l.entry.region.Start
}

// Release ends the lease. It is called once, when no work request uses the
// buffer. On a device that pins memory it leaves deregistering to a timer.
func (l Lease) Release() {
	e := l.entry
	if e == nil {
		return
	}
	c := e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.leases == 0 {
		panic("regcache: a lease was released twice")
	}
	e.leases--
	switch {
	case e.leases > 0 || c.closed:
	case !c.pins:
		c.deregister(e)
	case e.cacheable:
		e.expires = time.Now().Add(idleTime)
		c.entries.MoveToBack(e.place)
		if !c.timerSet {
			c.setTimer(idleTime)
		}
	default:
		c.retire(e)
	}
}
