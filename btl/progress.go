package btl

import (
	"context"
	"runtime"
	"slices"

	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/internal/mem"
)

// One waiter polls for all, holding the lock unless another goroutine wants it.
// Other waiters park, and so does the poller once spinning no longer pays.
// While anyone is parked and nobody polls, the devices are armed, and the
// background goroutine answers them.

const (
	// sweepEvery is how often a poll goes on to every source after its goal is complete.
	sweepEvery = 32
	// pollsPerBreath is how many polls pass between looks at the context and the clock.
	pollsPerBreath = 64
	spareWaiters   = 256
)

// poll handles what has arrived and sends what it can. It never releases the lock.
func (e *engine) poll() (moved bool) {
	e.beat()
	goal := e.goal
	if e.polls%sweepEvery == 0 {
		goal = nil
	}
	reached := false
	for _, l := range e.rings {
		if h := l.in.Peek(); h != 0 {
			l.readRing(h, readBurst, goal)
			if moved, reached = true, goal != nil && goal.stage == complete; reached {
				break
			}
		}
	}
	if !reached {
		for _, d := range e.devices {
			if (d.attached > 0 || e.armed) && d.poll() {
				moved = true
			}
		}
	}
	if len(e.blocked) > 0 && e.flushBlocked() {
		moved = true
	}
	if moved {
		e.stir()
	}
	return moved
}

// beat counts a poll, which shows the background goroutine that it is not needed.
func (e *engine) beat() {
	e.polls++
	mem.Publish(&e.pulse, e.polls)
}

// stir has those in awaitUntil look again.
func (e *engine) stir() {
	if e.stirred != nil {
		e.stirred.end(nil)
		e.stirred = nil
	}
}

// awaitUntil makes progress until a condition holds, or ctx ends.
func (e *engine) awaitUntil(ctx context.Context, holds func() bool) error {
	for !holds() {
		if e.left {
			return ErrClosed
		}
		if e.stirred == nil {
			e.stirred = &request{engine: e, comm: e.world, stage: moving}
		}
		if _, err := e.await(ctx, []Request{e.stirred.handle()}, nil); err != nil {
			return err
		}
	}
	return nil
}

// addChore lists a link for work that is done with the lock released: copying or registering.
func (l *link) addChore() {
	if !l.hasChore {
		l.hasChore = true
		l.engine.chores.Push(l)
	}
}

// step polls, and does one turn of a chore.
func (e *engine) step() (moved bool) {
	moved = e.poll()
	if e.chores.Len() == 0 || e.working {
		return moved
	}
	l := e.chores.Pop()
	if l.hasChore = false; l.err != nil {
		return true
	}
	e.working = true
	l.unlocked++
	if l.direct != nil {
		l.copyDirect()
	} else {
		l.register()
	}
	l.unlocked--
	e.working = false
	e.stir()
	return true
}

// stepOnce makes progress for a caller that does not wait.
func (e *engine) stepOnce() {
	if e.polling || e.left {
		return
	}
	e.takeOver()
	e.step()
	e.stepDown()
}

// await returns the index of a finished request, or ctx's error. Polling breaks
// off the moment that goal, which may be nil, is complete.
func (e *engine) await(ctx context.Context, rs []Request, goal *request) (int, error) {
	for spin := true; ; {
		if i := firstFinished(rs); i >= 0 {
			return i, nil
		}
		if spin && !e.polling && !e.left {
			e.takeOver()
			e.goal = goal
			i := e.spin(ctx, rs)
			e.goal = nil
			e.stepDown()
			if i >= 0 {
				return i, nil
			}
			spin = false
			continue
		}
		if err := ctx.Err(); err != nil {
			return -1, err
		}
		e.park(ctx, rs)
	}
}

func firstFinished(rs []Request) int { return slices.IndexFunc(rs, Request.finished) }

// spin polls until a request is finished, and returns its index. It returns -1
// when ctx has ended, or when nothing has happened for a while.
func (e *engine) spin(ctx context.Context, rs []Request) int {
	e.spinner.Reset()
	for polls, seen := 1, e.completed; ; polls++ {
		moved := e.step()
		if e.completed != seen {
			if i := firstFinished(rs); i >= 0 {
				return i
			}
			seen = e.completed
		}
		if e.wokeWaiter {
			e.wokeWaiter = false
			e.mu.Unlock()
			runtime.Gosched()
			e.mu.Lock()
		} else if e.mu.Wanted() {
			e.mu.Share()
		}
		if e.left {
			return -1
		}
		if moved {
			e.spinner.Reset()
		}
		if polls%pollsPerBreath != 0 && (moved || !e.spinner.Crowded()) {
			continue
		}
		// Connections are set up by goroutines that a spin would keep from the network poller.
		if ctx.Err() != nil || e.connecting > 0 && !moved || !e.spinner.Continue(&e.mu) || e.left {
			return -1
		}
	}
}

func (e *engine) takeOver() {
	e.polling, e.wokeWaiter = true, false
	if e.armed {
		e.disarm()
	}
}

func (e *engine) stepDown() {
	e.polling = false
	if e.parked > 0 || e.armed {
		e.handOver()
	}
}

// A waiter is a parked goroutine.
type waiter struct{ signal chan struct{} }

func (w *waiter) wake() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// park sleeps until one of the requests is complete or ctx ends.
func (e *engine) park(ctx context.Context, rs []Request) {
	w := e.waiters.Get()
	if w == nil {
		w = &waiter{signal: make(chan struct{}, 1)}
	}
	for _, r := range rs {
		if r := r.request; r != nil {
			r.watchers, r.watched = append(r.watchers, w), true
			// In a Comm of one rank, a wildcard may be posted ahead of a send, but waiting for it is hopeless.
			if r.comm.size == 1 && (r.stage == posted || r.stage == probing) && r.receive.Pattern.Source == match.Any {
				e.cancel(r, &PeerError{Rank: AnySource, Cause: errAlone})
			}
		}
	}
	e.parked++
	if !e.polling {
		e.handOver()
	}
	e.mu.Unlock()
	select {
	case <-w.signal:
	case <-ctx.Done():
	}
	e.mu.Lock()
	e.parked--
	for _, r := range rs {
		if r := r.request; r != nil {
			r.watchers = slices.DeleteFunc(r.watchers, func(other *waiter) bool { return other == w })
		}
	}
	select {
	case <-w.signal:
	default:
	}
	e.waiters.Put(w, spareWaiters)
}
