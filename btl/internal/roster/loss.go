package roster

import (
	"errors"
	"fmt"
	"io"

	"github.com/gobtl/gobtl/internal/reach"
)

// Unreachable records that rank cannot be dialled. It counts as lost after
// NewsDelay, unless word of it comes first. It is not called after Leave.
func (r *Roster) Unreachable(rank int, err error) {
	r.suspect(Departure{Rank: rank, Cause: describe(err)})
}

func (r *Roster) suspect(d Departure) {
	r.tasks.Go(func() {
		if reach.Pause(r.ctx, NewsDelay) == nil {
			r.depart(d)
		}
	})
}

func describe(err error) string {
	if errors.Is(err, io.EOF) {
		return "it ended without closing"
	}
	return err.Error()
}

func (r *Roster) hasDeparted(rank int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, gone := r.departed[rank]
	return gone
}

// depart records and spreads a departure, the first time that it is heard of.
func (r *Roster) depart(d Departure) {
	if d.Rank == r.rank {
		if d.Cause != "" {
			r.resign(fmt.Errorf("the job counts it as lost: %s", d.Cause))
		}
		return
	}
	r.mu.Lock()
	if _, known := r.departed[d.Rank]; known || r.farewell != nil {
		r.mu.Unlock()
		return
	}
	r.departed[d.Rank] = d
	for l := range r.lines {
		r.tell(l, note{Departed: &d})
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

// resign takes a running rank out of the job, when it cannot keep its place in
// the ring. It would miss news from then on, so it loses every other rank.
func (r *Roster) resign(cause error) {
	r.mu.Lock()
	left := r.farewell != nil
	r.sayFarewell(r.ownDeparture(cause))
	r.end()
	r.mu.Unlock()
	if left {
		return
	}
	r.cancel()
	d := Departure{Cause: fmt.Sprintf("this rank is cut off: %v", cause)}
	for d.Rank = range r.size {
		if d.Rank != r.rank {
			r.events.Departed(d)
		}
	}
}

// A pair is the rank that gave up on another, and that other.
type pair struct{ From, To int }

// A severance says why two ranks can exchange no messages, though both may run on.
type severance struct {
	pair
	Cause string
}

// Sever tells rank that this one can exchange no messages with it. The rest of the job loses neither.
func (r *Roster) Sever(rank int, cause error) {
	r.relay(&severance{pair{r.rank, rank}, fmt.Sprintf("%.1000s", cause)})
}

// relay spreads a severance, since its two ranks may have no line between them,
// and reports whether it was news.
func (r *Roster) relay(s *severance) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.severed[s.pair] != nil {
		return false
	}
	r.severed[s.pair] = s
	if s.From == r.rank || s.To == r.rank {
		r.end()
	}
	for l := range r.lines {
		r.tell(l, note{Severed: s})
	}
	return true
}
