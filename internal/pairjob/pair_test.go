package pairjob

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/launch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestFailedPairsLeaveTheControlJobWorking(t *testing.T) {
	t.Setenv("GOBTL_EAGER_LIMIT", "0") // the control job must not count on eager sends
	connect := func(port string) func(context.Context, *btl.Comm) error {
		return func(ctx context.Context, comm *btl.Comm) error { return Connect(ctx, comm, port) }
	}
	failAtOneEnd := func(ctx context.Context, comm *btl.Comm) error {
		if comm.Rank() == 1 {
			return errors.New("out of luck")
		}
		_, err := comm.Probe(ctx, 1, 0)
		return err
	}
	stall := func(ctx context.Context, comm *btl.Comm) error {
		_, err := comm.Probe(context.WithoutCancel(ctx), 1-comm.Rank(), 0)
		return err
	}
	cases := []struct {
		devices [2]string
		limit   time.Duration
		fn      func(context.Context, *btl.Comm) error
		want    string
	}{
		{[2]string{"tcp", "tcp"}, time.Minute, connect("tcp"), ""},
		{[2]string{"shm", "missing_0"}, time.Minute, connect("shm"), `no device "missing_0"`},
		{[2]string{"shm:malformed", "shm"}, time.Minute, connect("shm"), "nothing can follow shm"},
		{[2]string{"shm", "tcp"}, time.Minute, connect("shm"), "no device reaches it"},
		{[2]string{"tcp", "tcp"}, time.Minute, connect("shm"), "tcp took its place"},
		{[2]string{"shm", "shm"}, time.Minute, failAtOneEnd, "out of luck"},
		{[2]string{"shm", "shm"}, 200 * time.Millisecond, stall, "not done within 200ms"},
		{[2]string{"shm", "shm"}, time.Minute, connect("shm"), ""},
	}
	errs := make([][2]error, len(cases))
	var ranks errgroup.Group
	for _, x := range launch.InProcess(2) {
		ranks.Go(func() error {
			return Join(t.Context(), io.Discard, func(ctx context.Context, c *Control) error {
				for job, k := range cases {
					errs[job][c.Rank] = c.Run(ctx, End{job, c.Rank, 1 - c.Rank}, k.limit, k.fn, c.Only(k.devices[c.Rank]))
				}
				return nil
			}, btl.WithExchange(x))
		})
	}
	require.NoError(t, ranks.Wait())
	for job, k := range cases {
		assert.Equal(t, errs[job][0], errs[job][1])
		if k.want == "" {
			assert.NoError(t, errs[job][0])
		} else {
			assert.ErrorContains(t, errs[job][0], k.want)
		}
	}
}
