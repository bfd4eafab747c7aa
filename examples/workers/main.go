// Command workers finds primes with a manager and workers, and finishes although
// workers die. Rank 0 hands out ranges of numbers, each from a goroutine that then
// receives the primes in it, however many there are.
//
//	gobtl run -n 4 --keep-going ./workers -kill 2
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/big"
	"os"
	"sync"
	"syscall"

	"github.com/gobtl/gobtl/btl"
)

const (
	manager   = 0
	taskWidth = 1000
)

const (
	tagTask = iota
	tagPrimes
	tagStop
)

// A task is the numbers from First up to End.
type task struct{ First, End int64 }

// An outcome is what came of giving a task to a worker.
type outcome struct {
	worker int
	task   task
	primes []int64
	err    error
}

func main() {
	limit := flag.Int64("below", 100_000, "find the primes below this number")
	victim := flag.Int("kill", 0, "have this worker killed in its first task")
	flag.Parse()
	err := btl.Run(context.Background(), func(ctx context.Context, c *btl.Comm) error {
		if c.Rank() == manager {
			return manage(ctx, c, *limit)
		}
		return work(ctx, c, c.Rank() == *victim)
	})
	if err != nil {
		log.Fatal(err)
	}
}

func manage(ctx context.Context, c *btl.Comm, limit int64) error {
	var tasks []task
	for first := int64(0); first < limit; first += taskWidth {
		tasks = append(tasks, task{first, min(first+taskWidth, limit)})
	}
	var idle []int
	for worker := 1; worker < c.Size(); worker++ {
		idle = append(idle, worker)
	}

	var errands sync.WaitGroup
	defer errands.Wait()
	outcomes := make(chan outcome, c.Size())
	count, largest := 0, int64(0)
	for left, living := len(tasks), len(idle); left > 0; {
		if living == 0 {
			return errors.New("no worker is running: start at least 2 ranks")
		}
		for ; len(tasks) > 0 && len(idle) > 0; tasks, idle = tasks[1:], idle[1:] {
			worker, t := idle[0], tasks[0]
			errands.Go(func() { outcomes <- ask(ctx, c, worker, t) })
		}
		switch o := <-outcomes; {
		case errors.Is(o.err, btl.ErrPeerLost):
			fmt.Printf("worker %d is lost; its task goes to another\n", o.worker)
			tasks, living = append(tasks, o.task), living-1
		case o.err != nil:
			return o.err
		default:
			idle, left = append(idle, o.worker), left-1
			for _, prime := range o.primes {
				count, largest = count+1, max(largest, prime)
			}
		}
	}
	fmt.Printf("%d primes below %d; the largest is %d\n", count, limit, largest)

	for _, worker := range idle {
		if err := c.Send(ctx, worker, tagStop, []task{}); err != nil && !errors.Is(err, btl.ErrPeerLost) {
			return err
		}
	}
	return nil
}

func ask(ctx context.Context, c *btl.Comm, worker int, t task) outcome {
	o := outcome{worker: worker, task: t}
	if o.err = c.Send(ctx, worker, tagTask, []task{t}); o.err == nil {
		o.primes, _, o.err = c.RecvAlloc[int64](ctx, worker, tagPrimes)
	}
	return o
}

func work(ctx context.Context, c *btl.Comm, doomed bool) error {
	for {
		t := make([]task, 1)
		if status, err := c.Recv(ctx, manager, btl.AnyTag, t); err != nil || status.Tag == tagStop {
			return err
		}
		if doomed {
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		var primes []int64
		for n := t[0].First; n < t[0].End; n++ {
			if big.NewInt(n).ProbablyPrime(0) { // exact below 2^64
				primes = append(primes, n)
			}
		}
		if err := c.Send(ctx, manager, tagPrimes, primes); err != nil {
			return err
		}
	}
}
