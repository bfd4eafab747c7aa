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
	"io"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/control"
)

// newsDelay is how long a rank that cannot be reached has for word to arrive that it left in good order.
const newsDelay = 200 * time.Millisecond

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
	Departed func(Departure) // at most once for each rank, apart from Sever
	Alone    func()          // no other rank is running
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

	mu       sync.Mutex
	lines    map[*line]bool
	next     *line // to the watched rank
	departed map[int]Departure
	closed   bool  // this rank
	before   int   // how many ranks just before this one are known not to run
	told     int   // the last such count that was passed on
	outcast  bool  // the others count this rank as lost
	farewell *note // set once this rank leaves
}

// Start begins to watch the next rank.
func Start(network *control.Network, rank, size int, events Events) *Roster {
	r := &Roster{
		network: network, rank: rank, size: size, events: events,
		changed: make(chan struct{}, 1), over: make(chan struct{}),
		lines: map[*line]bool{}, departed: map[int]Departure{},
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

// Unreachable records that a connection to rank failed or ended before it was
// adopted. It returns once the rank counts as departed.
func (r *Roster) Unreachable(rank int, err error) {
	select {
	case <-time.After(newsDelay):
		r.depart(Departure{Rank: rank, Cause: describe(err)})
	case <-r.ctx.Done():
	}
}

// Sever tells rank that this one can exchange no messages with it, though both may run on.
func (r *Roster) Sever(rank int, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
	for l := range r.lines {
		if l.conn.Rank == rank {
			r.tell(l, note{Severed: cause.Error()})
		}
	}
}

// Leave ends every connection. Unless cause is nil, the others see a loss.
func (r *Roster) Leave(cause error) {
	r.mu.Lock()
	r.farewell = &note{Departed: &Departure{Rank: r.rank, Host: r.network.Host()}}
	if cause != nil {
		r.farewell.Departed.Cause = fmt.Sprintf("it failed: %.1000s", cause)
	} else if r.closed && r.before >= r.size-1 {
		r.farewell = &note{AllClosed: true}
	}
	for l := range r.lines {
		r.hangUp(l)
	}
	r.mu.Unlock()
	r.cancel()
	r.tasks.Wait()
}

func (r *Roster) watchNext() {
	for rank := (r.rank + 1) % r.size; rank != r.rank; rank = (rank + 1) % r.size {
		if !r.hasDeparted(rank) {
			r.watch(rank)
		}
		for !r.hasDeparted(rank) {
			select {
			case <-r.changed:
			case <-r.ctx.Done():
				return
			}
		}
	}
}

func (r *Roster) watch(rank int) {
	conn, err := r.network.Dial(r.ctx, rank)
	if errors.Is(err, control.ErrGone) {
		r.Unreachable(rank, err)
		return
	} else if err != nil {
		// The fault is this rank's own, and it cannot do its part for the job.
		if r.ctx.Err() == nil {
			r.mu.Lock()
			r.outcast = true
			r.mu.Unlock()
			r.depart(Departure{Rank: rank, Cause: err.Error()})
		}
		return
	}
	_ = conn.Send(ToWatch) // reading reports a broken connection
	r.mu.Lock()
	defer r.mu.Unlock()
	r.next, r.told = r.adopt(conn), 0
	r.passOn()
}

func (r *Roster) hasDeparted(rank int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, gone := r.departed[rank]
	return gone
}

// depart records and spreads a departure, the first time that it is heard of.
func (r *Roster) depart(d Departure) {
	r.mu.Lock()
	if _, known := r.departed[d.Rank]; known || r.farewell != nil || d.Rank == r.rank {
		r.outcast = r.outcast || d.Rank == r.rank
		r.mu.Unlock()
		return
	}
	r.departed[d.Rank] = d
	for l := range r.lines {
		r.spread(l, d)
	}
	if d.Cause != "" {
		r.end()
	}
	alone := len(r.departed) == r.size-1
	r.mu.Unlock()

	select {
	case r.changed <- struct{}{}:
	default:
	}
	r.events.Departed(d)
	if alone {
		r.countClosed(r.size - 1)
	}
}

// spread passes news on, unless the others have cut this rank off and the losses that it sees are its own.
func (r *Roster) spread(l *line, d Departure) {
	if !r.outcast {
		r.tell(l, note{Departed: &d})
	}
}

// countClosed records that the count ranks before this one do not run.
func (r *Roster) countClosed(count int) {
	r.mu.Lock()
	alone := r.before < r.size-1 && count >= r.size-1
	r.before = max(r.before, count)
	r.passOn()
	r.mu.Unlock()
	if alone {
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

func describe(err error) string {
	if errors.Is(err, io.EOF) {
		return "it ended without closing"
	}
	return err.Error()
}
