package faults

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

func init() {
	programs["idle"], programs["token"], programs["overlap"] = idle, token, overlap

	scenarios["IdleRankSleeps"] = func(t *testing.T, d device) {
		t.Log(jobtest.Run(t, d.spec("idle", 4)).AwaitN(4, "^rank . used .*"))
	}
	scenarios["Crowd"] = func(t *testing.T, d device) {
		// A hop that took a time slice, or a tick of Go's monitor, would use up the time limit.
		laps := set("LAPS", 500*time.Second/jobtest.Scale(time.Second))
		for _, procs := range []string{"GOMAXPROCS=1", "GOMAXPROCS=4"} {
			spec := d.spec("token", 8, laps, procs)
			spec.Wrapper = onTwoCPUs(t)
			t.Log(procs, jobtest.Run(t, spec).Await(hopLine)[0])
		}
	}
	scenarios["ProgressWhileComputing"] = func(t *testing.T, d device) {
		for _, procs := range []string{"GOMAXPROCS=1", "GOMAXPROCS=2"} {
			job := jobtest.Start(t, d.spec("overlap", 2, procs))
			job.Await("^transferred")
			job.Signal(0, syscall.SIGUSR1)
			job.RequireSuccess()
		}
	}
}

func onTwoCPUs(t testing.TB) []string {
	var allowed unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	var cpus []int
	for cpu := 0; len(cpus) < min(2, allowed.Count()); cpu++ {
		if allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return []string{"taskset", "-c", fmt.Sprintf("%d,%d", cpus[0], cpus[len(cpus)-1])}
}

func cpuTime() time.Duration {
	var used unix.Timespec
	must(unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used))
	return time.Duration(used.Nano())
}

// idle has rank 0 sleep with a receive posted, while others wait in a receive, in a send and in Close.
func idle(ctx context.Context, c *btl.Comm) error {
	if err := allToAll(ctx, c); err != nil {
		return err
	}
	const span = 500 * time.Millisecond
	settle := jobtest.Scale(50 * time.Millisecond)
	measured := make(chan error, 1)
	go func() {
		time.Sleep(settle)
		before := cpuTime()
		time.Sleep(span)
		used := cpuTime() - before
		fmt.Printf("rank %d used %v in %v\n", c.Rank(), used, span)
		if used > jobtest.Scale(span/100) {
			measured <- errors.New("that is over 1% of a core")
		}
		close(measured)
	}()
	var err error
	switch c.Rank() {
	case 0:
		answer := c.Irecv(1, 7, []byte{})
		time.Sleep(3*settle + span)
		err = errors.Join(send(ctx, c, 1, 7, 0), btl.WaitAll(ctx, answer), receive(ctx, c, 2, 7, large))
	case 1:
		err = errors.Join(receive(ctx, c, 0, 7, 0), send(ctx, c, 0, 7, 0))
	case 2:
		err = send(ctx, c, 0, 7, large)
	default:
		err = c.Close(ctx)
	}
	return errors.Join(err, <-measured)
}

// pass takes a counter round the ring.
func pass(ctx context.Context, c *btl.Comm, laps int) error {
	next, previous, hops := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size(), []int{0}
	for lap := range laps {
		if c.Rank() != 0 || lap > 0 {
			if _, err := c.Recv(ctx, previous, 0, hops); err != nil {
				return err
			}
		}
		if want := lap*c.Size() + c.Rank(); hops[0] != want {
			return fmt.Errorf("the token has made %d hops, not %d", hops[0], want)
		}
		hops[0]++
		if err := c.Send(ctx, next, 0, hops); err != nil {
			return err
		}
	}
	if c.Rank() == 0 {
		return outcome(c.Recv(ctx, previous, 0, hops))
	}
	return nil
}

const hopLine = `^(\d+) ns a hop`

// token times LAPS laps, after one that connects the ranks.
func token(ctx context.Context, c *btl.Comm) error {
	if err := pass(ctx, c, 1); err != nil {
		return err
	}
	start, laps := time.Now(), get("LAPS")
	err := pass(ctx, c, laps)
	if c.Rank() == 0 {
		fmt.Println(time.Since(start).Nanoseconds()/int64(laps*c.Size()), "ns a hop")
	}
	return err
}

// BenchmarkTokenHop passes a token round 8 ranks that share 2 CPUs.
func BenchmarkTokenHop(b *testing.B) {
	for _, d := range []device{"shm", "tcp"} {
		b.Run(string(d), func(b *testing.B) {
			spec := d.spec("token", 8, set("LAPS", b.N))
			spec.Wrapper = onTwoCPUs(b)
			hop, err := strconv.ParseFloat(jobtest.Run(b, spec).Await(hopLine)[1], 64)
			require.NoError(b, err)
			b.ReportMetric(hop, "ns/hop")
			b.ReportMetric(0, "ns/op") // which would count the start of the job
		})
	}
}

// overlap has rank 0 post transfers, unconnected, and compute until the test has seen rank 1 finish them.
func overlap(ctx context.Context, c *btl.Comm) error {
	const size = 3 * large
	if c.Rank() == 1 {
		err := errors.Join(receive(ctx, c, 0, 1, size), send(ctx, c, 0, 2, size))
		fmt.Println("transferred")
		return err
	}
	buf, enough := make([]byte, size), listenForTest()
	sent, received := c.Isend(1, 1, pattern(1, size)), c.Irecv(1, 2, buf)
	for len(enough) == 0 {
		pattern(0, 1<<10)
	}
	return errors.Join(btl.WaitAll(ctx, sent, received), verify(buf, 2, size))
}
