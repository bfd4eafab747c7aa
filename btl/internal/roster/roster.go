// Package roster keeps track of which ranks of a job still run, with a number
// of connections that does not depend on the job's size.
//
// Each rank watches the next one that is still there, which makes a ring. A
// connection that ends without a goodbye is a lost rank, and the news spreads
// over the ring and every other control connection. There are no heartbeats, so
// a rank that is slow or stopped is never lost.
package roster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/control"
	"github.com/gobtl/gobtl/internal/reach"
)

const (
	// NewsDelay is how long a rank that cannot be reached has for word to arrive of how it left.
	NewsDelay  = 200 * time.Millisecond
	lingerTime = NewsDelay / 2
)

// A Purpose is the first value on every control connection.
type Purpose string

// The purposes of a connection.
const (
	ToWatch Purpose = "watch"
	ToLink  Purpose = "link"
)

// A Departure tells of a rank that is no longer there.
type Departure struct {
	Rank  int
	Host  string // if known
	Cause string // why it is lost; empty if it left in good order
}

// Events are called without the roster's lock, from any goroutine.
type Events struct {
	Departed func(Departure)
	Severed  func(rank int, cause string) // that rank has called Sever for this one
	Alone    func()                       // no other rank is running
}

// A Roster is one rank's view of its job.
type Roster struct {
	network    *control.Network
	rank, size int
	events     Events
	ctx        context.Context
	cancel     context.CancelFunc
	tasks      sync.WaitGroup
	changed    chan struct{} // a rank has departed
	over       chan struct{}
	alone      chan struct{} // closed when no other rank runs

	mu       sync.Mutex
	lines    map[*line]bool
	next     *line // to the watched rank
	departed map[int]Departure
	severed  map[pair]*severance
	closed   bool  // this rank
	before   int   // how many ranks just before this one are known not to run
	told     int   // the last such count that was passed on
	farewell *note // set once this rank leaves
}

// Start begins to watch the next rank.
func Start(network *control.Network, rank, size int, events Events) *Roster {
	r := &Roster{
		network: network, rank: rank, size: size, events: events,
		changed: make(chan struct{}, 1), over: make(chan struct{}), alone: make(chan struct{}),
		lines: map[*line]bool{}, departed: map[int]Departure{}, severed: map[pair]*severance{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.tasks.Go(r.watchNext)
	return r
}

// Over is closed when a rank that has closed need wait no longer: all have closed, or one is lost.
func (r *Roster) Over() <-chan struct{} { return r.over }

// Closed records that this rank has sent its last message.
func (r *Roster) Closed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.passOn()
}

// Leave ends every connection. Unless cause is nil, the others see a loss.
func (r *Roster) Leave(cause error) {
	r.mu.Lock()
	last := r.ownDeparture(cause)
	if cause == nil && r.closed && r.before >= r.size-1 {
		last = note{AllClosed: true}
	} else if cause == nil && len(r.lines) > 0 {
		r.linger(last)
	}
	r.sayFarewell(last)
	r.mu.Unlock()
	r.cancel()
	r.tasks.Wait()
}

// linger announces a departure, and goes on relaying news for a moment with the
// lock released. Otherwise a rank whose neighbours leave with it would have
// nobody to pass its goodbye on, and would count as lost.
func (r *Roster) linger(departure note) {
	for l := range r.lines {
		r.tell(l, departure)
	}
	r.mu.Unlock()
	defer r.mu.Lock()
	select {
	case <-time.After(lingerTime):
	case <-r.alone:
	}
}

func (r *Roster) ownDeparture(cause error) note {
	d := Departure{Rank: r.rank, Host: r.network.Host()}
	if cause != nil {
		d.Cause = fmt.Sprintf("it failed: %.1000s", cause)
	}
	return note{Departed: &d}
}

func (r *Roster) watchNext() {
	for rank := (r.rank + 1) % r.size; rank != r.rank && r.ctx.Err() == nil; rank = (rank + 1) % r.size {
		for watched := !r.hasDeparted(rank) && r.watch(rank); watched && !r.hasDeparted(rank); {
			select {
			case <-r.changed:
			case <-r.ctx.Done():
				return
			}
		}
	}
}

// watch reports whether there is now a line to rank.
func (r *Roster) watch(rank int) bool {
	conn, err := r.network.Dial(r.ctx, rank)
	switch {
	case err == nil:
		_ = conn.Send(ToWatch) // reading reports a broken connection
		r.mu.Lock()
		defer r.mu.Unlock()
		r.next, r.told = r.adopt(conn), 0
		r.passOn()
	case r.ctx.Err() != nil, errors.Is(err, net.ErrClosed): // this rank is leaving
	case errors.Is(err, control.ErrGone):
		r.Unreachable(rank, err)
	case errors.Is(err, reach.ErrPeerFull):
		r.depart(Departure{Rank: rank, Cause: err.Error()})
	default:
		r.resign(err)
	}
	return err == nil
}

// countClosed records that the count ranks before this one do not run.
func (r *Roster) countClosed(count int) {
	r.mu.Lock()
	alone := r.before < r.size-1 && count >= r.size-1
	r.before = max(r.before, count)
	r.passOn()
	r.mu.Unlock()
	if alone {
		close(r.alone)
		r.events.Alone()
	}
}

// passOn tells the watched rank how many ranks before it do not run. When that
// count has grown to all of them, the job is over.
func (r *Roster) passOn() {
	if !r.closed {
		return
	}
	if r.before >= r.size-1 {
		r.end()
	}
	if r.next == nil {
		return
	}
	if count := r.before + (r.next.conn.Rank-r.rank+r.size)%r.size; count > r.told {
		r.told = count
		r.tell(r.next, note{Closed: count})
	}
}

func (r *Roster) end() {
	select {
	case <-r.over:
	default:
		close(r.over)
	}
}
