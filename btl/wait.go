package btl

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
)

// A Request stands for a send or a receive that has been started. It is a small
// value that may be copied. The zero Request is complete. The first wait that
// finishes returns the outcome, and later ones return nothing. A request that
// nobody waits for leaks nothing.
type Request struct {
	request    *request
	generation uint64
}

// engine returns the engine whose lock guards the request, or nil if there is nothing to wait for.
func (r Request) engine() *engine {
	if r.request == nil {
		return nil
	}
	return r.request.engine
}

// finished needs the engine's lock, as does collect.
func (r Request) finished() bool {
	return r.request != nil && (r.request.stage == complete || r.generation != r.request.generation)
}

func (r Request) collect() (Status, error) {
	if r.generation != r.request.generation || r.request == &sentAtOnce {
		return Status{}, nil
	}
	return r.request.collect()
}

// Wait returns when the request is complete. If ctx ends first, the request
// stays pending. The Status of a send is zero.
func (r Request) Wait(ctx context.Context) (Status, error) {
	e := r.engine()
	if e == nil {
		return Status{}, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !r.finished() {
		if _, err := e.await(ctx, []Request{r}, r.request); err != nil {
			return Status{}, e.explain(ctx, r.request)
		}
	}
	return r.collect()
}

// Test is a Wait that does not block. It reports whether the request is complete.
func (r Request) Test() (status Status, done bool, err error) {
	e := r.engine()
	if e == nil {
		return Status{}, true, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if !r.finished() {
		e.stepOnce()
	}
	if done = r.finished(); done {
		status, err = r.collect()
	}
	return status, done, err
}

// Cancel gives the request up, as the end of a context does for Send and Recv.
// The buffer is in use until a wait finishes. That returns an error matching
// context.Canceled, or the outcome if the transfer had gone too far.
func (r Request) Cancel() {
	if e := r.engine(); e != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		if !r.finished() {
			e.cancel(r.request, errCancelled)
			e.delegate()
		}
	}
}

var (
	errCancelled  = fmt.Errorf("gobtl: the request was cancelled: %w", context.Canceled)
	closedChannel = make(chan struct{})
)

func init() { close(closedChannel) }

// Done returns a channel that is closed when the request is complete. Wait then gives the outcome.
func (r Request) Done() <-chan struct{} {
	e := r.engine()
	if e == nil {
		return closedChannel
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.finished() {
		return closedChannel
	}
	if r.request.done == nil {
		r.request.done, r.request.watched = make(chan struct{}), true
	}
	done := r.request.done
	if !e.polling {
		e.handOver()
	}
	return done
}

// WaitAll waits for every request, also after one has failed, and returns the
// first error. If ctx ends first, the requests that are not complete stay pending.
func WaitAll(ctx context.Context, rs ...Request) (err error) {
	for len(rs) > 0 {
		e := rs[0].engine()
		if e == nil {
			rs = rs[1:]
			continue
		}
		e.mu.Lock()
		for ; len(rs) > 0; rs = rs[1:] {
			r := rs[0].request
			if r == nil || r == &sentAtOnce {
				continue
			} else if r.engine != e {
				break
			}
			if r.stage != complete && r.generation == rs[0].generation {
				if _, interruption := e.await(ctx, rs[:1], nil); interruption != nil {
					interruption = e.explain(ctx, r)
					e.mu.Unlock()
					return joinTwo(err, interruption)
				}
			}
			if r.generation != rs[0].generation {
				continue
			} else if r.isPlain() {
				r.recycle()
			} else if _, failure := r.collect(); err == nil {
				err = failure
			}
		}
		e.mu.Unlock()
	}
	return err
}

func joinTwo(first, second error) error {
	if first == nil {
		return second
	}
	return fmt.Errorf("%w; then %w", first, second)
}

// WaitAny waits for one of the requests that are not zero, zeroes it, and
// returns its index and outcome. The index is -1 if none is left or ctx ends.
func WaitAny(ctx context.Context, rs []Request) (int, Status, error) {
	first := slices.IndexFunc(rs, func(r Request) bool { return r.request != nil })
	if first < 0 {
		return -1, Status{}, nil
	}
	i, err := awaitAny(ctx, rs[first:])
	if err != nil {
		return -1, Status{}, err
	}
	status, err := rs[first+i].Wait(ctx)
	rs[first+i] = Request{}
	return first + i, status, err
}

// awaitAny returns the index of a finished request. The first of rs is not zero.
func awaitAny(ctx context.Context, rs []Request) (int, error) {
	e := rs[0].engine()
	if e == nil {
		return 0, nil
	}
	e.mu.Lock()
	for i, r := range rs {
		if cmp.Or(r.engine(), e) != e {
			e.mu.Unlock()
			return selectAny(ctx, rs)
		}
		if r.finished() {
			e.mu.Unlock()
			return i, nil
		}
	}
	defer e.mu.Unlock()
	i, err := e.await(ctx, rs, nil)
	if err != nil {
		err = e.explain(ctx, rs[0].request)
	}
	return i, err
}

// selectAny serves requests that belong to several ranks of one process.
func selectAny(ctx context.Context, rs []Request) (int, error) {
	cases := make([]reflect.SelectCase, len(rs)+1)
	for i, r := range rs {
		if cases[i].Dir = reflect.SelectRecv; r.request != nil {
			cases[i].Chan = reflect.ValueOf(r.Done())
		}
	}
	cases[len(rs)] = reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}
	if i, _, _ := reflect.Select(cases); i < len(rs) {
		return i, nil
	}
	return -1, interrupted(ctx)
}

// finish sees a blocking call's request to its end, and cancels it if ctx ends first.
func (e *engine) finish(ctx context.Context, r *request) (Status, error) {
	if r.stage != complete {
		only := [...]Request{r.handle()}
		if _, err := e.await(ctx, only[:], r); err != nil {
			e.cancel(r, e.explain(ctx, r))
			_, _ = e.await(context.Background(), only[:], r)
		}
	}
	return r.collect()
}

// interrupted is the error of a call whose context has ended.
func interrupted(ctx context.Context) error {
	if cause := context.Cause(ctx); cause != ctx.Err() { //nolint:errorlint // a cause that wraps the error adds to it
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	return ctx.Err()
}
