package launch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gobtl/gobtl/internal/launch/pmix"
)

// pmixPrefix keeps our keys apart from the launcher's.
const pmixPrefix = "gobtl."

// A pmixClient is an Exchange over PMIx.
type pmixClient struct {
	identity
	lifetime
	lib *pmix.Client

	calls   sync.RWMutex // read-held by each C call, also an abandoned one
	fencing atomic.Bool
}

func joinByPMIx(ctx context.Context, namespace string) (Exchange, error) {
	lib, err := await(ctx, pmix.Connect)
	if err != nil {
		return nil, fmt.Errorf("join the job PMIX_NAMESPACE=%s: %w", namespace, err)
	}
	return &pmixClient{identity: identity{lib.Rank, lib.Size}, lifetime: newLifetime(), lib: lib}, nil
}

func (c *pmixClient) Publish(ctx context.Context, key string, value []byte) error {
	_, err := c.call(ctx, func() ([]byte, error) { return nil, c.lib.Put(pmixPrefix+key, value) })
	return publishError(key, err)
}

func (c *pmixClient) Barrier(ctx context.Context) error {
	c.fencing.Store(true)
	_, err := c.call(ctx, func() ([]byte, error) {
		defer c.fencing.Store(false)
		return nil, c.lib.Fence()
	})
	return barrierError(c.size, err)
}

func (c *pmixClient) Lookup(ctx context.Context, rank int, key string) ([]byte, error) {
	value, err := c.call(ctx, func() ([]byte, error) { return c.lib.Get(rank, pmixPrefix+key) })
	return value, lookupError(rank, key, err)
}

func (c *pmixClient) Close() error {
	return c.end(func(ctx context.Context) error {
		if c.fencing.Load() {
			return nil // finalizing would have to wait for the other ranks
		}
		_, err := await(ctx, func() (struct{}, error) {
			c.calls.Lock()
			defer c.calls.Unlock()
			return struct{}{}, c.lib.Finalize()
		})
		return err
	})
}

func (c *pmixClient) call(ctx context.Context, f func() ([]byte, error)) ([]byte, error) {
	ctx, cancel := c.bound(ctx)
	defer cancel()
	return await(ctx, func() ([]byte, error) {
		c.calls.RLock()
		defer c.calls.RUnlock()
		if c.ended() {
			return nil, errClosed
		}
		return f()
	})
}

// await makes a call that cannot be interrupted, and stops waiting when ctx ends.
func await[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
