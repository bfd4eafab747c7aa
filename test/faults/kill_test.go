package faults

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

func init() { programs["churn"] = churn }

func TestKillAtAFewMoments(t *testing.T) {
	onHostDevices(t, func(t *testing.T, d device) { killAtRandomMoments(t, d, 20) })
}

// moment returns the environment in which the victim gets a signal at a seeded
// moment: a quarter of them from the start of its process, and the others from
// that of its program, as many in the first millisecond as in the next thirty.
func moment(seed int, signal syscall.Signal) []string {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	from, delay := "DELAY", 30e3*math.Pow(1000, random.Float64())
	if seed%4 == 3 {
		from, delay = "START", 1+10e6*random.Float64()
	}
	return []string{set("SEED", seed), set("SIGNAL", signal), set(from, jobtest.Scale(time.Duration(delay)))}
}

func killAtRandomMoments(t *testing.T, d device, count int) {
	for seed := range count {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			job := jobtest.Start(t, d.spec("churn", 3, moment(seed, syscall.SIGKILL)...))
			err := job.Wait()
			if strings.Contains(job.Output(), "gobtl: start:") {
				require.ErrorContains(t, err, "rank 1 was killed by SIGKILL")
				job.AwaitN(2, "^failed: .*"+btl.ErrPeerLost.Error())
				return
			}
			require.EqualError(t, err, "rank 1 was killed by SIGKILL", job.Output())
			assertPrompt(t, job, 1, 2)
		})
	}
}

// sizeOf takes a job's messages down every path.
func sizeOf(n int) int {
	random := rand.New(rand.NewPCG(uint64(get("SEED")), uint64(n)))
	return random.IntN(2 << random.IntN(21))
}

// churn has ranks 0 and 2 swap messages with the victim until it dies, and then with each other.
func churn(ctx context.Context, c *btl.Comm) error {
	strikeAfter("DELAY")
	swapForEver := func(with int) error {
		for n := 0; ; n++ {
			if err := swap(ctx, c, with, n, sizeOf(n)); err != nil {
				return err
			}
		}
	}
	if c.Rank() == victim {
		failed := make(chan error)
		go func() { failed <- swapForEver(0) }()
		go func() { failed <- swapForEver(2) }()
		return <-failed
	}
	if err := wantLost(swapForEver(victim), victim); err != nil {
		return err
	}
	stamp("noticed")
	return errors.Join(swap(ctx, c, 2-c.Rank(), 0, 8), swap(ctx, c, 2-c.Rank(), 1, 100_000))
}
