// Package regcache reuses memory registrations without ever reusing a stale one.
//
// A registration names physical pages, so it goes stale when its addresses are
// given other pages. The cache therefore keeps an idle registration only for
// memory that cannot go away: Go's own, which the entry points to, and
// mappings that their owner has vouched for with Keep.
package regcache

import (
	"container/list"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

var errClosed = errors.New("regcache: the cache is closed")

// A Cache holds one device's registrations. It is safe for concurrent use, and
// holds no lock while the device registers or deregisters.
type Cache struct {
	dev    verbs.Device
	pins   bool
	budget int

	mu            sync.Mutex
	settled       sync.Cond      // a registration or deregistration has ended
	index         map[key]*entry // the entries that may be leased again
	entries       list.List      // every entry; the idle ones in order of expiry
	kept          [][]byte
	bytes         int // of entries, and of those being deregistered
	registering   int // calls to the device in progress
	deregistering int
	registrations int
	timer         *time.Timer
	timerSet      bool
	closed        bool
	closeErr      error // the first failure to deregister
}

type key struct {
	start uintptr
	use   verbs.Access
}

// An entry is one registration. It is idle while it has no leases.
type entry struct {
	cache     *Cache
	key       key
	buf       []byte        // keeps Go's memory from being freed
	region    *verbs.Region // nil until registered
	place     *list.Element
	leases    int
	cacheable bool      // it may stay while idle
	expires   time.Time // when idle; zero for at once
}

// New returns a cache that keeps at most budget bytes registered on dev. A
// device that does not pin memory has no budget, and nothing is cached.
func New(dev verbs.Device, budget int) *Cache {
	c := &Cache{dev: dev, pins: dev.Attributes().Pins, budget: budget, index: map[key]*entry{}}
	c.settled.L = &c.mu
	return c
}

// Acquire returns a lease on buf, which must stay mapped until the lease is
// released. It reuses a registration that starts where buf does and covers it.
// If evicting idle entries does not make room, it fails with
// verbs.ErrResources: it never waits for a release.
func (c *Cache) Acquire(buf []byte, use verbs.Access) (Lease, error) {
	if len(buf) == 0 {
		return Lease{}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed {
		switch e := c.find(buf, use); {
		case e != nil && e.region == nil:
			c.settled.Wait() // another caller is registering it
		case e != nil:
			e.leases++
			return Lease{e, len(buf)}, nil
		case !c.pins || len(buf) <= c.budget-c.bytes:
			return c.add(buf, use)
		case len(buf) > c.budget || !c.makeRoom(c.bytes+len(buf)-c.budget):
			return Lease{}, fmt.Errorf("regcache: register %d bytes with %d in use: %w (the limit is %d; see reg_cache_size and ulimit -l)",
				len(buf), c.bytes, verbs.ErrResources, c.budget)
		}
	}
	return Lease{}, errClosed
}

// find returns an entry that serves buf, or nil. A Target also serves as a Source.
func (c *Cache) find(buf []byte, use verbs.Access) *entry {
	for ; use <= verbs.Target; use++ {
		// Of a foreign mapping, only the bytes under lease are sure to stay.
		// So all leases of its entry must be of the same bytes.
		e := c.index[key{mem.Address(buf), use}]
		if e != nil && (len(e.buf) == len(buf) || e.cacheable && len(e.buf) > len(buf)) {
			return e
		}
	}
	return nil
}

// add registers buf as a new entry. The caller holds mu, which is released meanwhile.
func (c *Cache) add(buf []byte, use verbs.Access) (Lease, error) {
	e := &entry{cache: c, key: key{mem.Address(buf), use}, buf: buf, leases: 1}
	e.place = c.entries.PushBack(e)
	c.bytes += len(buf)
	if c.pins {
		e.cacheable = c.isKept(buf) || ownedByGo(buf)
		if shorter := c.index[e.key]; shorter != nil {
			c.retire(shorter)
		}
		c.index[e.key] = e
	}

	c.registering++
	region, err := c.register(buf, use)
	for errors.Is(err, verbs.ErrResources) && c.makeRoom(len(buf)) {
		region, err = c.register(buf, use)
	}
	c.registering--
	c.settled.Broadcast()
	if err != nil {
		c.remove(e)
		c.bytes -= len(buf)
		return Lease{}, err
	}
	e.region = region
	if c.closed {
		return Lease{}, errClosed // Close is waiting to deregister it
	}
	return Lease{e, len(buf)}, nil
}

func (c *Cache) register(buf []byte, use verbs.Access) (*verbs.Region, error) {
	c.registrations++
	c.mu.Unlock()
	defer c.mu.Lock()
	return c.dev.Register(buf, use)
}

// ownedByGo reports whether buf is on Go's heap or in a global variable.
// AddCleanup is the one call that tells, and can be recovered from.
func ownedByGo(buf []byte) (owned bool) {
	defer func() { owned = recover() == nil }()
	runtime.AddCleanup(&buf[0], func(struct{}) {}, struct{}{}).Stop()
	return
}

func (c *Cache) isKept(buf []byte) bool {
	return slices.ContainsFunc(c.kept, func(mapping []byte) bool { return within(buf, mapping) })
}

func within(inner, outer []byte) bool {
	_, ok := mem.Within(inner, outer)
	return ok
}

// Keep promises that mapping stays mapped until Forget, so that its
// registrations can be cached.
func (c *Cache) Keep(mapping []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = append(c.kept, mapping)
}

// Forget undoes Keep, and deregisters the parts of mapping that are idle. The
// others go when they are released.
func (c *Cache) Forget(mapping []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kept = slices.DeleteFunc(c.kept, func(kept []byte) bool { return within(kept, mapping) })
	for _, e := range c.index {
		if within(e.buf, mapping) {
			c.retire(e)
		}
	}
	c.evictExpired()
	c.awaitDeregistration()
}

// Registrations is the number of calls to Device.Register so far.
func (c *Cache) Registrations() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.registrations
}

// Close deregisters everything, leased or not, so no work request may still use
// a lease. It returns the first failure to deregister in the cache's life.
func (c *Cache) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.timer != nil {
		c.timer.Stop()
	}
	for c.registering > 0 {
		c.settled.Wait()
	}
	for c.entries.Len() > 0 {
		c.deregister(c.entries.Front().Value.(*entry))
	}
	c.awaitDeregistration()
	return c.closeErr
}
