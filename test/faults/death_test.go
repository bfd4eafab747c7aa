package faults

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

const (
	bySignal = iota
	byPanic
	byError
)

func init() {
	programs["death"], programs["last words"], programs["massacre"] = death, lastWords, massacre
	programs["finished"], programs["leave early"] = finished, leaveEarly

	scenarios["Death"] = func(t *testing.T, d device) {
		for how, want := range []struct{ exit, cause string }{
			bySignal: {"rank 1 was killed by SIGKILL", "."},
			byPanic:  {"rank 1 exited with status 2", "it failed: its function panicked"},
			byError:  {"rank 1 exited with status 1", "it failed: out of luck"},
		} {
			for connected := range 2 {
				job := jobtest.Start(t, d.spec("death", 4, set("HOW", how), set("CONNECTED", connected)))
				require.EqualError(t, job.Wait(), want.exit, job.Output())
				assertPrompt(t, job, 1, 3)
				if connected == 1 {
					job.AwaitN(3, "^told: .*"+want.cause)
				}
			}
		}
	}
	scenarios["WholeMessagesOutliveTheirSender"] = func(t *testing.T, d device) {
		job := jobtest.Start(t, d.spec("last words", 2))
		assert.EqualError(t, job.Wait(), "rank 1 was killed by SIGKILL", job.Output())
	}
	scenarios["ManyDeaths"] = func(t *testing.T, d device) {
		job := jobtest.Start(t, d.spec("massacre", 12))
		job.AwaitN(12, "^waiting")
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} { // so that none tells of another
			for rank := 1; rank < 11; rank++ {
				job.Signal(rank, signal)
			}
		}
		killed := time.Now()
		job.AwaitN(2, "^noticed")
		assert.Less(t, time.Since(killed), jobtest.Scale(lossLimit))
		assert.EqualError(t, job.Wait(), "ranks 1, 2, 3, 4, 5, 6, 7, 8 and 2 more were killed by SIGKILL", job.Output())
	}
	scenarios["FinishedRank"] = func(t *testing.T, d device) { jobtest.Run(t, d.spec("finished", 4)) }
}

// Leaving ranks relay each other's goodbyes for a fixed time, which an emulated machine can outlast.
func TestRanksLeaveEarly(t *testing.T) {
	const ranks = 8
	job := jobtest.Start(t, anyDevice.spec("leave early", ranks))
	job.AwaitN(ranks, "^waiting")
	time.Sleep(jobtest.Scale(50 * time.Millisecond)) // for the ring to form
	// Leaving all at once, those in the middle have only each other to tell.
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGUSR1, syscall.SIGCONT} {
		for rank := range ranks {
			job.Signal(rank, signal)
		}
	}
	job.RequireSuccess()
}

// death has every other rank wait for the victim in every way when it dies.
func death(ctx context.Context, c *btl.Comm) error {
	connected := get("CONNECTED") == 1
	if c.Rank() == victim {
		for rank := range c.Size() {
			if connected && rank != victim {
				if err := receive(ctx, c, rank, 0, 1); err != nil {
					return err
				}
			}
		}
		switch get("HOW") {
		case bySignal:
			strike(syscall.SIGKILL)
		case byPanic:
			stamp("struck")
			panic("out of luck")
		}
		stamp("struck")
		return errors.New("out of luck")
	}

	waits := []btl.Request{c.Irecv(btl.AnySource, 1, []byte{})}
	if connected {
		waits = append(waits, c.Irecv(victim, 1, []byte{}), c.Isend(victim, 1, make([]byte, large)))
		_ = send(ctx, c, victim, 0, 1)
	}
	for _, r := range waits {
		if err := wantLost(outcome(r.Wait(ctx)), victim); err != nil {
			return err
		}
	}
	stamp("noticed")
	told := receive(ctx, c, victim, 1, 0)
	fmt.Println("told:", told)
	err := errors.Join(wantLost(told, victim), wantLost(send(ctx, c, victim, 1, 1), victim), wantLost(outcome(c.Probe(ctx, victim, 1)), victim))

	// The death fails no second wildcard.
	next := map[int]int{0: 2, 2: 3, 3: 0}[c.Rank()]
	sent := c.Isend(next, 2, pattern(2, large))
	return errors.Join(err, receive(ctx, c, btl.AnySource, 2, large), btl.WaitAll(ctx, sent))
}

// lastWords receives only after the sender's death.
func lastWords(ctx context.Context, c *btl.Comm) error {
	const count, never = 20, 99
	if c.Rank() == victim {
		for tag := range count {
			if err := send(ctx, c, 0, tag, tag*100); err != nil {
				return err
			}
		}
		c.Isend(0, count, pattern(count, large))
		if err := errors.Join(send(ctx, c, 0, count+1, 1), receive(ctx, c, 0, 0, 1)); err != nil {
			return err
		}
		strike(syscall.SIGKILL)
	}
	err := errors.Join(receive(ctx, c, victim, count+1, 1), send(ctx, c, victim, 0, 1), wantLost(receive(ctx, c, victim, never, 0), victim))
	for tag := range count {
		err = errors.Join(err, receive(ctx, c, victim, tag, tag*100))
	}
	return errors.Join(err, wantLost(receive(ctx, c, victim, count, large), victim))
}

// massacre has the first and the last rank hear of each other rank's death once.
func massacre(ctx context.Context, c *btl.Comm) error {
	last := c.Size() - 1
	fmt.Println("waiting")
	if c.Rank() != 0 && c.Rank() != last {
		time.Sleep(time.Hour)
	}
	for dead := map[int]bool{}; len(dead) < c.Size()-2; {
		err := receive(ctx, c, btl.AnySource, 0, 0)
		lost, ok := errors.AsType[*btl.PeerError](err)
		if !ok || dead[lost.Rank] || lost.Rank < 1 || lost.Rank >= last {
			return fmt.Errorf("after the deaths of %v: %w", dead, err)
		}
		dead[lost.Rank] = true
	}
	stamp("noticed")
	return swap(ctx, c, last-c.Rank(), 1, large)
}

// finished has rank 0 wait for ranks that return, one of them after a message.
func finished(ctx context.Context, c *btl.Comm) error {
	switch c.Rank() {
	case 0:
		return errors.Join(
			wantLost(receive(ctx, c, 2, 0, 0), 2), wantLost(receive(ctx, c, 1, 0, 0), 1), receive(ctx, c, 1, 1, 100),
			wantLost(send(ctx, c, 2, 0, large), 2),
			wantLost(receive(ctx, c, btl.AnySource, 0, 0), btl.AnySource), wantLost(receive(ctx, c, btl.AnySource, 0, 0), btl.AnySource),
		)
	case 1:
		return send(ctx, c, 0, 1, 100)
	}
	return nil
}

// leaveEarly has all but the first and last rank give up waiting in Close, which is no death to those two.
func leaveEarly(ctx context.Context, c *btl.Comm) error {
	last := c.Size() - 1
	if c.Rank() != 0 && c.Rank() != last {
		ctx, cancel := signal.NotifyContext(ctx, syscall.SIGUSR1)
		defer cancel()
		fmt.Println("waiting")
		return c.Close(ctx)
	}
	wildcard := c.Irecv(btl.AnySource, 1, []byte{})
	<-listenForTest()
	for rank := 1; rank < last; rank++ {
		if err := wantLost(receive(ctx, c, rank, 0, 0), rank); err != nil {
			return err
		}
	}
	return errors.Join(send(ctx, c, last-c.Rank(), 1, 0), btl.WaitAll(ctx, wildcard))
}
