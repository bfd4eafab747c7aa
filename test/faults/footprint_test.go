package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
	"github.com/gobtl/gobtl/internal/launch"
)

func init() {
	programs["tidy"], programs["footprint"] = tidy, footprint

	scenarios["CloseLeavesNothing"] = func(t *testing.T, d device) {
		jobtest.Run(t, d.spec("tidy", 3))
		job := jobtest.Start(t, d.spec("tidy", 3, set("SIGNAL", syscall.SIGKILL)))
		assert.EqualError(t, job.Wait(), "rank 1 was killed by SIGKILL", job.Output())
	}
}

// inherited is what a rank has open before it joins its job.
var inherited = func() map[string]string {
	time.AfterFunc(time.Hour, func() {}).Stop() // starts Go's poller, which stays
	return descriptors()
}()

// tidy looks at what a child process inherits, and at what is left after Close, also if the victim dies first.
func tidy(ctx context.Context, c *btl.Comm) error {
	if err := errors.Join(allToAll(ctx, c), pass(ctx, c, 2)); err != nil {
		return err
	}
	if get("SIGNAL") != 0 && c.Rank() == victim {
		if err := errors.Join(receive(ctx, c, 0, 9, 0), receive(ctx, c, 2, 9, 0)); err != nil {
			return err
		}
		strike(syscall.SIGKILL)
	} else if get("SIGNAL") != 0 {
		pending := c.Isend(victim, 8, make([]byte, large))
		_ = send(ctx, c, victim, 9, 0)
		if err := wantLost(btl.WaitAll(ctx, pending), victim); err != nil {
			return err
		}
	}

	listing, err := exec.Command("ls", "-l", "/proc/self/fd").Output()
	for number, target := range descriptors() {
		if inherited[number] != target && strings.Contains(string(listing), " "+number+" -> "+target) {
			err = errors.Join(err, fmt.Errorf("a child inherits %s", target))
		}
	}
	err = errors.Join(err, c.Close(ctx), goleak.Find())
	for number, target := range descriptors() {
		if inherited[number] != target {
			err = errors.Join(err, fmt.Errorf("%s is still open", target))
		}
	}
	if mappings, _ := os.ReadFile("/proc/self/maps"); strings.Contains(string(mappings), "memfd:") {
		err = errors.Join(err, fmt.Errorf("shared memory is still mapped:\n%s", mappings))
	}
	return err
}

// footprint reports what a rank holds once a token has been round the ring.
func footprint(ctx context.Context, c *btl.Comm) error {
	if err := pass(ctx, c, 2); err != nil {
		return err
	}
	fmt.Println("holds", statusKiB("VmHWM"), len(descriptors()))
	return nil
}

func TestRingCostsDoNotGrow(t *testing.T) {
	for _, d := range []device{anyDevice, "tcp"} {
		most := func(ranks int) (kib, open int) {
			start := time.Now()
			for _, match := range jobtest.Run(t, d.spec("footprint", ranks)).AwaitN(ranks, `^holds (\d+) (\d+)$`) {
				memory, _ := strconv.Atoi(match[1])
				count, _ := strconv.Atoi(match[2])
				kib, open = max(kib, memory), max(open, count)
			}
			t.Logf("%d ranks on %q: %v, and at most %d KiB and %d descriptors each", ranks, d, time.Since(start), kib, open)
			return kib, open
		}
		_, few := most(8)
		kib, many := most(64)
		assert.LessOrEqual(t, many, few+2, "a crossed connection to either neighbour may still be open")
		if !raceDetector {
			assert.Less(t, kib, 25<<10)
		}
	}
}

type countingExchange struct {
	btl.Exchange
	lookups *int
}

func (x countingExchange) Lookup(ctx context.Context, rank int, key string) ([]byte, error) {
	*x.lookups++
	return x.Exchange.Lookup(ctx, rank, key)
}

func TestRingLookupsDoNotGrow(t *testing.T) {
	most := func(ranks int) int {
		lookups, ended := make([]int, ranks), make(chan error)
		for rank, x := range launch.InProcess(ranks) {
			go func() {
				ended <- btl.Run(t.Context(), func(ctx context.Context, c *btl.Comm) error { return pass(ctx, c, 1) },
					btl.WithExchange(countingExchange{x, &lookups[rank]}))
			}()
		}
		for range ranks {
			require.NoError(t, <-ended)
		}
		return slices.Max(lookups)
	}
	assert.Equal(t, most(4), most(64))
}
