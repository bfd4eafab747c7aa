package btl

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/gobtl/gobtl/internal/launch"
)

var errUnwound = errors.New("its function panicked, or ended its goroutine")

// Run opens a Comm, calls fn, and closes the Comm. If fn fails or panics, Run
// leaves the job at once instead, and the other ranks see this one as lost.
func Run(ctx context.Context, fn func(context.Context, *Comm) error, opts ...Option) error {
	c, err := Open(ctx, opts...)
	if err != nil {
		return err
	}
	err = errUnwound
	defer func() { _ = c.engine.leave(err) }()
	if err = fn(ctx, c); err != nil {
		return err
	}
	return c.Close(ctx)
}

// RunLocal runs a job of n ranks as goroutines of this process, for tests. It
// returns the first failure, which is the cause of any that follow. A panic in
// fn is such a failure.
func RunLocal(ctx context.Context, n int, fn func(context.Context, *Comm) error, opts ...Option) error {
	if n < 1 {
		return fmt.Errorf("gobtl: RunLocal with %d ranks: want 1 or more", n)
	}
	var (
		ranks sync.WaitGroup
		once  sync.Once
		first error
	)
	for rank, exchange := range launch.InProcess(n) {
		record := func(err error) {
			if err != nil {
				once.Do(func() { first = fmt.Errorf("rank %d: %w", rank, err) })
			}
		}
		// A failure is recorded before the rank leaves, and so before any other hears of it.
		recorded := func(ctx context.Context, c *Comm) (err error) {
			err = errUnwound
			defer func() {
				if value := recover(); value != nil {
					err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
				}
				record(err)
			}()
			return fn(ctx, c)
		}
		ranks.Go(func() {
			defer exchange.Close()
			record(Run(ctx, recorded, append(slices.Clip(opts), WithExchange(keptOpen{exchange}))...))
		})
	}
	ranks.Wait()
	return first
}

// keptOpen leaves it to RunLocal to close an exchange, after it has recorded why.
type keptOpen struct{ Exchange }

func (keptOpen) Close() error { return nil }
