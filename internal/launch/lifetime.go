package launch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// farewellTimeout bounds Close when the launcher does not answer.
const farewellTimeout = 10 * time.Second

var errClosed = errors.New("this rank has left the job")

// A lifetime lets an Exchange's Close interrupt its other methods.
type lifetime struct {
	open      context.Context
	interrupt context.CancelFunc
	once      *sync.Once
}

func newLifetime() lifetime {
	open, interrupt := context.WithCancel(context.Background())
	return lifetime{open, interrupt, new(sync.Once)}
}

func (l lifetime) ended() bool { return l.open.Err() != nil }

// bound returns a context that also ends when the lifetime does.
func (l lifetime) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.open, func() { cancel(errClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// end interrupts the calls in progress and, the first time, says farewell.
func (l lifetime) end(farewell func(context.Context) error) (err error) {
	l.once.Do(func() {
		l.interrupt()
		ctx, cancel := context.WithTimeout(context.Background(), farewellTimeout)
		defer cancel()
		err = during(farewell(ctx), "leave the launcher's job")
	})
	return err
}

// during says what was being done when err, which may be nil, happened.
func during(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}

func publishError(key string, err error) error { return during(err, "publish %q", key) }

func barrierError(size int, err error) error {
	return during(err, "wait for all %d ranks at the launcher's barrier", size)
}

func lookupError(rank int, key string, err error) error {
	return during(err, "look up %q of rank %d", key, rank)
}
