package pairjob

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gobtl/gobtl/btl"
)

// Grace is how long after a pair's limit its two ends may take to agree on the outcome.
const Grace = 10 * time.Second

// An End is one rank's part in a pair.
type End struct {
	Job  int // the same at both ends, and never used again between them
	Side int // this end's rank in the pair: 0 or 1
	Peer int // the other end's rank in the control job, which may be this one's
}

// Run calls fn in a new job of two ranks, and ends that job after limit at the
// latest. If either end fails, both return the same error.
func (c *Control) Run(ctx context.Context, end End, limit time.Duration, fn func(context.Context, *btl.Comm) error, opts ...btl.Option) error {
	ctx, cancel := context.WithTimeout(ctx, limit+Grace)
	defer cancel()
	x := newExchange(c.comm, end)
	var failures [2]string
	err := runWithin(ctx, limit, fn, slices.Concat(c.options(), opts, []btl.Option{btl.WithExchange(x)}))
	if err != nil {
		failures[end.Side] = strings.ReplaceAll(err.Error(), "\n", "; ")
	}
	if failures[1-end.Side], err = x.finish(ctx, failures[end.Side]); err != nil {
		return fmt.Errorf("rank %d does not answer: %w", end.Peer, err)
	}
	switch {
	case failures == [2]string{}:
		return nil
	case failures[0] == failures[1] || failures[1] == "":
		return errors.New(failures[0])
	case failures[0] == "":
		return errors.New(failures[1])
	}
	return fmt.Errorf("first end: %s; second end: %s", failures[0], failures[1])
}

func runWithin(ctx context.Context, limit time.Duration, fn func(context.Context, *btl.Comm) error, opts []btl.Option) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := btl.Run(ctx, func(ctx context.Context, comm *btl.Comm) error {
		// A transfer under way ignores its context, so a stalled one ends only with its job.
		closed := make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			_ = comm.Close(ctx)
			close(closed)
		})
		err := fn(ctx, comm)
		if !stop() {
			<-closed
			return ctx.Err()
		}
		return err
	}, opts...)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("not done within %v", limit)
	}
	return err
}

// Connect connects a pair, and fails unless this end uses the port with this name.
func Connect(ctx context.Context, comm *btl.Comm, port string) error {
	route, err := comm.Route(ctx, 1-comm.Rank())
	if err == nil && route.Device != port {
		return fmt.Errorf("%s cannot connect, and %s took its place (GOBTL_LOG=info says why)", port, route.Device)
	}
	return err
}
