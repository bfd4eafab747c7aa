package ibv

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

// lockedPerEntry is how much of the locked-memory limit pays for one spare
// entry in a completion queue. An entry takes 64 bytes, and drivers may double the count.
const lockedPerEntry = 1024

// A completionQueue serves both queues of several queue pairs.
//
// Invariant: free is its depth, less the depths of those queues, with each
// shared queue counted once. It is never negative, so the queue cannot overrun.
// The device's setup lock guards the counts, and its mu guards the flags.
type completionQueue struct {
	handle *sys.CQ
	free   int
	users  int
	shared map[*sharedQueue]int // how many of the users draw from each

	armed  bool // a notification was asked for and has not been read
	broken bool // the driver fails to poll it
}

// cost is what a queue pair with depth requests of its own takes from free.
func (c *completionQueue) cost(depth int, shared *sharedQueue) int {
	if shared != nil && c.shared[shared] == 0 {
		return depth + shared.depth
	}
	return depth
}

// reserve finds or creates a completion queue with room for a queue pair. The caller holds setup.
func (d *device) reserve(depth int, shared *sharedQueue) (*completionQueue, error) {
	var cq *completionQueue
	if i := slices.IndexFunc(d.cqs, func(c *completionQueue) bool { return c.cost(depth, shared) <= c.free }); i >= 0 {
		cq = d.cqs[i]
	} else {
		cq = &completionQueue{shared: map[*sharedQueue]int{}}
		if err := d.add(cq, cq.cost(depth, shared)); err != nil {
			return nil, err
		}
	}
	cq.free -= cq.cost(depth, shared)
	cq.users++
	cq.shared[shared]++
	return cq, nil
}

// add creates cq with room for at least need completions.
func (d *device) add(cq *completionQueue, need int) error {
	most := int(d.limits.MaxCqe)
	if need > most {
		return fmt.Errorf("%w: its queues hold %d requests, and a completion queue at most %d", verbs.ErrResources, need, most)
	}
	// Each is twice the one before, since an idle Poll makes a call for each.
	want := d.config.CompletionDepth
	if len(d.cqs) > 0 {
		want = max(want, 2*d.cqs[len(d.cqs)-1].handle.Depth())
	}
	if d.attrs.Lockable > 0 {
		want = min(want, d.attrs.Lockable/lockedPerEntry)
	}
	handle, depth, err := verbs.Shrink(min(max(want, need), most), need, func(depth int) (*sys.CQ, error) {
		handle, err := d.context.NewCQ(depth, d.channel)
		return handle, queueRefusal(err)
	})
	if err != nil {
		return fmt.Errorf("a completion queue of %d entries: %w", depth, err)
	}
	cq.handle, cq.free = handle, handle.Depth()
	d.config.Log.Debug().Stringer("device", d.attrs.Port).Int("asked", want).Int("granted", cq.free).Msg("created a completion queue")

	d.mu.Lock()
	err = d.arm(cq) // someone may be asleep already
	if err == nil {
		d.cqs = append(d.cqs, cq)
	}
	d.mu.Unlock()
	if err != nil {
		return errors.Join(err, handle.Close())
	}
	return nil
}

// release undoes reserve. The caller holds setup, and has drained the queue pair's completions.
func (d *device) release(cq *completionQueue, depth int, shared *sharedQueue) error {
	if cq.shared[shared]--; cq.shared[shared] == 0 {
		delete(cq.shared, shared)
	}
	cq.free += cq.cost(depth, shared)
	if cq.users--; cq.users > 0 {
		return nil
	}
	d.mu.Lock()
	d.cqs = slices.DeleteFunc(d.cqs, func(c *completionQueue) bool { return c == cq })
	d.mu.Unlock()
	return cq.handle.Close() // its locked memory may be what a smaller queue pair needs
}
