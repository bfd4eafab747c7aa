package launch

import (
	"context"
	"sync"
)

// A Board is the launcher's side of an exchange: the values and the barrier
// that the ranks of one job share. It is safe for concurrent use.
type Board struct {
	size int

	mu        sync.Mutex
	values    map[string]string
	round     *round
	departure error // why no further barrier can complete
}

// A round is one use of the barrier. err is set before over is closed.
type round struct {
	entered int
	over    chan struct{}
	err     error
}

// NewBoard returns an empty board for size ranks.
func NewBoard(size int) *Board {
	return &Board{size: size, values: map[string]string{}, round: &round{over: make(chan struct{})}}
}

// Put stores a value, unless the key is taken.
func (b *Board) Put(key, value string) (stored bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, taken := b.values[key]; taken {
		return false
	}
	b.values[key] = value
	return true
}

// Get returns what was stored under key. It does not wait.
func (b *Board) Get(key string) (value string, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	value, ok = b.values[key]
	return value, ok
}

// Barrier waits until every rank has entered it, or one has left the job.
func (b *Board) Barrier(ctx context.Context) error {
	r := b.enter()
	select {
	case <-r.over:
		return r.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (b *Board) enter() *round {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := b.round
	r.entered++
	if r.entered == b.size && b.departure == nil {
		b.round = &round{over: make(chan struct{})}
		close(r.over)
	}
	return r
}

// Leave records that a rank is gone. The barrier in progress and all later
// ones fail with the first cause given.
func (b *Board) Leave(cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.departure == nil {
		b.departure, b.round.err = cause, cause
		close(b.round.over)
	}
}
