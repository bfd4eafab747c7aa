package btl_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
)

func TestSmallMessagesCostNoAllocationAndOneWorkRequest(t *testing.T) {
	const rounds, perRound = 500, 3
	runOn(t, []setup{"devices=shm", "devices=shm use_eager_rdma=0", "devices=tcp"}, 2, "", func(r rank) {
		var failure error
		out, in := make([]float64, 4), make([]float64, 4)
		round := func() {
			expected := r.Irecv(r.other(), 0, in)
			sends := [...]btl.Request{r.Isend(r.other(), 1, out), r.Isend(r.other(), 0, out)}
			if err := btl.WaitAll(r.ctx, expected, sends[0], sends[1]); err != nil {
				failure = err
			}
			if err := r.Send(r.ctx, r.other(), 1, out); err != nil {
				failure = err
			}
			for range 2 {
				if _, err := r.Recv(r.ctx, r.other(), 1, in); err != nil {
					failure = err
				}
			}
		}
		r.meet()
		if r.Rank() == 0 {
			r.Zero(testing.AllocsPerRun(rounds-1, round))
		} else {
			for range rounds {
				round()
			}
		}
		r.NoError(failure)
		r.LessOrEqual(r.Stats()[0].Work.Posted, rounds*perRound*11/10, "one each, and a few that return room")
	})
}

func TestSettingsSteerThePath(t *testing.T) {
	for s, want := range map[setup]btl.Sent{
		"use_eager_rdma=1 max_inline_data=256": {EagerRDMA: 10, Inline: 10},
		"use_eager_rdma=1 max_inline_data=0":   {EagerRDMA: 10},
		"use_eager_rdma=0 max_inline_data=256": {SendRecv: 10, Inline: 10},
		"max_eager_rdma=0 max_inline_data=0":   {SendRecv: 10},
		"eager_limit=99":                       {Rendezvous: 10},
	} {
		runOn(t, []setup{"devices=shm " + s, "devices=model:mlx5 " + s}, 2, "mtu=512", func(r rank) {
			for range 10 {
				_, err := r.SendRecv(r.ctx, r.other(), 0, text(0, small), r.other(), 0, make([]byte, small))
				r.NoError(err)
			}
			r.Equal(want, r.Stats()[0].Sent)
			r.Equal(512, r.Stats()[0].MTU)
			r.LessOrEqual(r.Stats()[0].Work.Posted, 10*(1+want.Rendezvous)+4, "a few open and close the link")
		})
	}
}

func TestOnlyABusyPeerGetsTheRing(t *testing.T) {
	ringed := []setup{"devices=shm", "devices=model:mlx5", "devices=model:qlogic"}
	runOn(t, ringed, 3, "use_eager_rdma=1 max_eager_rdma=1 eager_rdma_threshold=8", func(r rank) {
		// Rank 1 is busy until it has a ring, and rank 2 only after that.
		talk := func(goOn func(sent int) bool) {
			for sent := 0; goOn(sent); sent++ {
				r.send(0, 1, text(sent, small))
				r.expect(0, 0, nil)
			}
			r.send(0, 0, text(0, 0))
		}
		switch r.Rank() {
		case 0:
			for from, buf := 1, make([]byte, small); from <= 2; from++ {
				r.send(from, 0, nil)
				for i := 0; ; i++ {
					status, err := r.Recv(r.ctx, from, btl.AnyTag, buf)
					if r.NoError(err); status.Tag == 0 {
						break
					}
					r.same(text(i, small), buf)
					r.send(from, 0, nil)
				}
			}
		case 1:
			r.expect(0, 0, nil)
			talk(func(int) bool { return r.Stats()[0].Sent.EagerRDMA < 20 })
			r.GreaterOrEqual(r.Stats()[0].Sent.SendRecv, 8)
		case 2:
			r.expect(0, 0, nil)
			talk(func(sent int) bool { return sent < 100 })
			r.Zero(r.Stats()[0].Sent.EagerRDMA)
		}
	})
}

func TestASliceSentOftenIsRegisteredOnce(t *testing.T) {
	needSingleCopy(t) // by which a model writes to registered memory
	runOn(t, []setup{"devices=model:mlx5", "devices=model:qlogic"}, 2, "eager_limit=8K rdma_pipeline_frag_size=1M", func(r rank) {
		buf := make([]byte, 32<<10)
		for range 1000 {
			if r.Rank() == 0 {
				r.send(1, 0, buf)
			} else {
				r.wait(r.Irecv(0, 0, buf))
			}
		}
		r.Equal(1, r.Stats()[0].Work.Registrations)
	})
}

func TestQueuesShrinkToWhatTheAdapterGrants(t *testing.T) {
	for s, want := range map[setup]string{
		"devices=model:mlx5 max_send_wr=8224":   `"asked":"8224 send.*"granted":"\d+ send`,
		"devices=model:mthca max_sge=30":        `"asked":"[^"]* 30 .*"granted":"[^"]* (29|1\d) `,
		"devices=model:qlogic reg_cache_size=0": `locked-memory limit of \d+ KiB.*ulimit -l`,
	} {
		var log bytes.Buffer
		require.NoError(t, runJob(t, 2, s, func(r rank) {
			sends := []btl.Request{r.Isend(r.other(), 0, text(0, large)), r.Isend(r.other(), 0, text(1, 300))}
			r.expect(r.other(), 0, text(0, large))
			r.expect(r.other(), 0, text(1, 300))
			r.wait(sends...)
			r.NotZero(r.Stats()[0].Sent.Rendezvous)
		}, btl.WithLogger(zerolog.New(zerolog.SyncWriter(&log)))))
		require.Regexp(t, want, log.String())
	}
}

func TestUnlikeEndsAgree(t *testing.T) {
	setups := []setup{
		"devices=model:mlx5 mtu=4096 eager_limit=64K use_eager_rdma=1 receive_queues=S,70000,16",
		"devices=model:qlogic mtu=512 eager_limit=1K use_eager_rdma=0",
	}
	require.NoError(t, runUnlike(t.Context(), setups, func(ctx context.Context, c *btl.Comm) error {
		r := rank{c, require.New(panicking{}), ctx}
		for i, size := range sizes {
			send := r.Isend(r.other(), 0, text(i, size))
			r.expect(r.other(), 0, text(i, size))
			r.wait(send)
		}
		r.Equal(512, r.Stats()[0].MTU)
		return nil
	}))
}
