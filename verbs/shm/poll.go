package shm

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gobtl/gobtl/verbs"
)

const (
	maxRecent  = 16   // queue pairs that every Poll looks at
	recentFor  = 4096 // idle polls after which one is no longer among them
	sweepWidth = 2    // others that a Poll looks at, in rotation
)

// A poller finds the queue pairs with completions, at a cost that quiet ones do not add to.
type poller struct {
	queuePairs atomic.Pointer[[]*queuePair] // replaced whole, so that Poll needs no lock
	replacing  sync.Mutex

	// The rest belongs to the data path.
	bell    bell
	polls   uint64
	cursor  int
	recents int
	recent  [maxRecent]*queuePair
}

func (p *poller) add(q *queuePair) {
	p.replacing.Lock()
	defer p.replacing.Unlock()
	p.queuePairs.Store(new(append(slices.Clip(*p.queuePairs.Load()), q)))
}

func (p *poller) remove(q *queuePair) {
	p.replacing.Lock()
	defer p.replacing.Unlock()
	p.queuePairs.Store(new(slices.DeleteFunc(slices.Clone(*p.queuePairs.Load()), func(other *queuePair) bool { return other == q })))
}

func (p *poller) Arm() error      { return p.bell.arm() }
func (p *poller) Disarm()         { p.bell.disarm() }
func (p *poller) Descriptor() int { return p.bell.readEnd }

func (p *poller) Poll(out []verbs.Completion) int {
	all := *p.queuePairs.Load()
	if len(all) == 1 && !all[0].ready() {
		return 0
	}
	return p.pollMany(all, out)
}

func (p *poller) pollMany(all []*queuePair, out []verbs.Completion) int {
	if p.bell.armed || len(all) <= sweepWidth {
		return p.sweep(all, len(all), out)
	}
	p.polls++
	// The rotation goes first, so that a flood cannot keep out full for ever.
	n := p.sweep(all, sweepWidth, out)
	for i := p.recents - 1; i >= 0; i-- {
		q := p.recent[i]
		if q.ready() {
			n += p.reap(q, out[n:])
		}
		if p.polls-q.lastActive > recentFor {
			q.isRecent = false
			p.recents--
			p.recent[i], p.recent[p.recents] = p.recent[p.recents], nil
		}
	}
	return n
}

// sweep looks at the next few queue pairs in rotation.
func (p *poller) sweep(all []*queuePair, width int, out []verbs.Completion) (n int) {
	cursor := p.cursor
	for ; width > 0 && n < len(out); width-- {
		if cursor++; cursor >= len(all) {
			cursor = 0
		}
		if q := all[cursor]; q.ready() {
			n += p.reap(q, out[n:])
		}
	}
	p.cursor = cursor
	return n
}

func (p *poller) reap(q *queuePair, out []verbs.Completion) int {
	n := q.reap(out)
	if n > 0 {
		p.markActive(q)
	}
	return n
}

func (p *poller) markActive(q *queuePair) {
	q.lastActive = p.polls
	if !q.isRecent && p.recents < maxRecent {
		q.isRecent = true
		p.recent[p.recents] = q
		p.recents++
	}
}

// announce tells Poll, and a caller that sleeps, of completions made at this end.
func (p *poller) announce(q *queuePair) {
	q.hasLocal = true
	p.markActive(q)
	if p.bell.armed {
		p.bell.pull()
	}
}
