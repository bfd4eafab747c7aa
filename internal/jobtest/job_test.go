package jobtest_test

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

func TestMain(m *testing.M) {
	jobtest.Main(m, map[string]jobtest.Program{
		"swap": func(ctx context.Context, c *btl.Comm) error {
			_, err := c.SendRecv(ctx, 1-c.Rank(), 0, []byte{1}, 1-c.Rank(), 0, []byte{0})
			return err
		},
		"wait": func(ctx context.Context, c *btl.Comm) error {
			fmt.Println("rank", c.Rank(), "is", os.Getpid())
			_, err := c.Recv(ctx, 1-c.Rank(), 0, []byte{0})
			return err
		},
	})
}

func TestRunGivesStats(t *testing.T) {
	job := jobtest.Run(t, jobtest.Spec{Program: "swap", Ranks: 2, Wrapper: []string{"env", "GOBTL_STATS=1"}, Env: []string{"GOBTL_DEVICES=tcp"}})
	require.Len(t, job.Stats(), 2)
	assert.Contains(t, job.Stats()[0].Device, "tcp")
}

func TestOutputIsReadWhileRanksRun(t *testing.T) {
	job := jobtest.Start(t, jobtest.Spec{Program: "wait", Ranks: 2, KeepGoing: true})
	job.AwaitN(2, `^rank \d is`)
	assert.Equal(t, strconv.Itoa(job.PID(1)), job.Await(`^rank 1 is (\d+)$`)[1])
	job.Signal(1, syscall.SIGKILL)
	assert.EqualError(t, job.Wait(), "rank 1 was killed by SIGKILL; rank 0 exited with status 1")
}
