package regcache

import "time"

// idleTime is how long an unused entry holds its pages, and keeps its slice from the collector.
const idleTime = 2 * time.Second

// Trim deregisters every idle entry, to leave lockable memory to other uses.
func (c *Cache) Trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.makeRoom(c.bytes)
	c.awaitDeregistration()
}

func (c *Cache) onTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.evictExpired()
	c.timerSet = false
	if e := c.oldestIdle(); e != nil {
		c.setTimer(time.Until(e.expires))
	}
}

// The rest of this file runs with mu held. Deregistering and waiting release it for a time.

func (c *Cache) setTimer(after time.Duration) {
	switch {
	case c.closed:
	case c.timer == nil:
		c.timer = time.AfterFunc(after, c.onTimer)
	default:
		c.timer.Reset(after)
	}
	c.timerSet = true
}

// retire gives e no more leases, and has it go as soon as it is idle.
func (c *Cache) retire(e *entry) {
	c.unindex(e)
	e.cacheable = false
	if e.leases == 0 {
		e.expires = time.Time{}
		c.entries.MoveToFront(e.place)
		c.setTimer(0)
	}
}

// makeRoom evicts about n bytes, oldest first. It reports whether trying again may help.
func (c *Cache) makeRoom(n int) bool {
	freed := 0
	for e := c.oldestIdle(); e != nil && freed < n; e = c.oldestIdle() {
		freed += len(e.buf)
		c.deregister(e)
	}
	if freed == 0 && c.deregistering > 0 {
		c.settled.Wait()
		return true
	}
	return freed > 0
}

func (c *Cache) evictExpired() {
	now := time.Now()
	for e := c.oldestIdle(); e != nil && !e.expires.After(now); e = c.oldestIdle() {
		c.deregister(e)
	}
}

func (c *Cache) oldestIdle() *entry {
	for place := c.entries.Front(); place != nil; place = place.Next() {
		if e := place.Value.(*entry); e.leases == 0 {
			return e
		}
	}
	return nil
}

func (c *Cache) deregister(e *entry) {
	c.remove(e)
	c.deregistering++
	c.mu.Unlock()
	err := e.region.Close()
	c.mu.Lock()
	c.deregistering--
	c.bytes -= len(e.buf)
	if c.closeErr == nil {
		c.closeErr = err
	}
	c.settled.Broadcast()
}

func (c *Cache) awaitDeregistration() {
	for c.deregistering > 0 {
		c.settled.Wait()
	}
}

func (c *Cache) remove(e *entry) {
	c.unindex(e)
	c.entries.Remove(e.place)
}

func (c *Cache) unindex(e *entry) {
	if c.index[e.key] == e {
		delete(c.index, e.key)
	}
}
