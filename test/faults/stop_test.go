package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

func init() {
	programs["cancel"], programs["pause"] = cancelOnStopped, pause

	scenarios["StoppedRankDelaysNoCancel"] = func(t *testing.T, d device) {
		for connected := range 2 {
			job := jobtest.Start(t, d.spec("cancel", 2, set("CONNECTED", connected)))
			awaitStop(t, job)
			job.Await("^waiting")
			job.Signal(0, syscall.SIGUSR1)
			job.Await("^cancelled")
			job.Signal(victim, syscall.SIGCONT)
			job.RequireSuccess()
		}
	}
	scenarios["StoppedRankIsNotLost"] = func(t *testing.T, d device) { stopAtRandomMoments(t, 300*time.Millisecond, 4, d) }
}

// stopAtRandomMoments holds count jobs on each device stopped, all at once.
func stopAtRandomMoments(t *testing.T, hold time.Duration, count int, devices ...device) {
	var jobs []*jobtest.Job
	for _, d := range devices {
		for seed := range count {
			job := jobtest.Start(t, d.spec("pause", 2, append(moment(seed, syscall.SIGSTOP), "GOBTL_STARTUP_TIMEOUT=1h")...))
			awaitStop(t, job)
			jobs = append(jobs, job)
		}
	}
	time.Sleep(hold)
	for _, job := range jobs {
		job.Signal(victim, syscall.SIGCONT)
		job.Await("^waiting")
		job.Signal(0, syscall.SIGUSR1)
		job.RequireSuccess()
	}
}

// listenForTest returns where the test's go-ahead arrives.
func listenForTest() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	fmt.Println("waiting")
	return signals
}

// pause swaps messages until rank 0 hears from the test.
func pause(ctx context.Context, c *btl.Comm) error {
	strikeAfter("DELAY")
	var enough <-chan os.Signal
	if c.Rank() == 0 {
		enough = listenForTest()
	}
	for n := 1; ; n++ {
		mine, theirs := []bool{len(enough) > 0}, []bool{false}
		err := errors.Join(swap(ctx, c, 1-c.Rank(), n, sizeOf(n)), outcome(c.SendRecv(ctx, 1-c.Rank(), 0, mine, 1-c.Rank(), 0, theirs)))
		if err != nil || mine[0] || theirs[0] {
			return err
		}
	}
}

// cancelOnStopped has calls time out while the victim is stopped, and then looks at what arrives.
func cancelOnStopped(ctx context.Context, c *btl.Comm) error {
	const announced, early, withdrawn, later, last = 1, 2, 3, 4, 5
	connected := get("CONNECTED") == 1
	if c.Rank() == victim {
		var sent btl.Request
		if connected {
			sent = c.Isend(0, announced, pattern(announced, large))
			if err := errors.Join(send(ctx, c, 0, early, 1), receive(ctx, c, 0, early, 1)); err != nil {
				return err
			}
		}
		strike(syscall.SIGSTOP)
		// A cancelled send may arrive, but only whole and as it was.
		buf := make([]byte, large)
		maybe := c.Irecv(0, withdrawn, buf)
		err := errors.Join(send(ctx, c, 0, later, large), btl.WaitAll(ctx, sent), receive(ctx, c, 0, last, 1))
		maybe.Cancel()
		if btl.WaitAll(ctx, maybe) == nil {
			err = errors.Join(err, verify(buf, withdrawn, large))
		}
		return err
	}

	if connected {
		if err := errors.Join(receive(ctx, c, victim, early, 1), send(ctx, c, victim, early, 1)); err != nil {
			return err
		}
	}
	<-listenForTest()
	briefly := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		return call(ctx)
	}
	buf := pattern(withdrawn, large)
	for i, call := range []func(context.Context) error{
		func(ctx context.Context) error { return c.Send(ctx, victim, withdrawn, buf) },
		func(ctx context.Context) error { return receive(ctx, c, victim, later, large) },
		func(ctx context.Context) error { return receive(ctx, c, btl.AnySource, later, large) },
		func(ctx context.Context) error { return outcome(c.Probe(ctx, victim, later)) },
	} {
		if err := briefly(call); !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("call %d: want a deadline, got: %w", i, err)
		}
	}
	clear(buf)
	// A neighbour reads an announced message without its sender. Others must give up.
	takeAnnounced := func(ctx context.Context) error { return receive(ctx, c, victim, announced, large) }
	missed := connected && briefly(takeAnnounced) != nil
	fmt.Println("cancelled")
	err := receive(ctx, c, victim, later, large)
	if missed {
		err = errors.Join(err, takeAnnounced(ctx))
	}
	return errors.Join(err, send(ctx, c, victim, last, 1))
}
