package btl_test

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
)

const smallestQueues setup = "max_send_wr=1 receive_queues=P,256,3 eager_rdma_size=4K"

func TestHundredThousandSendsBeforeAnyWait(t *testing.T) {
	runOn(t, []setup{"devices=shm"}, 2, smallestQueues, func(r rank) {
		const count = 100_000
		if r.Rank() == 0 {
			sends := make([]btl.Request, count)
			for i := range sends {
				sends[i] = r.Isend(1, i, text(i, 8))
			}
			r.wait(sends...)
			return
		}
		for i := range count {
			r.expect(0, btl.AnyTag, text(i, 8))
		}
	})
}

func TestBothRanksFlood(t *testing.T) {
	for name, queues := range map[string]setup{"smallest": smallestQueues, "shared": "receive_queues=S,2048,4 use_eager_rdma=0"} {
		t.Run(name, func(t *testing.T) {
			runOn(t, everyPath, 2, queues+" unexpected_limit=64K", func(r rank) {
				sends := make([]btl.Request, 300)
				for i := range sends {
					sends[i] = r.Isend(r.other(), 0, text(i, i*i%700))
				}
				for i := range sends {
					r.expect(r.other(), 0, text(i, i*i%700))
				}
				r.wait(sends...)
			})
		})
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestUnexpectedPayloadStaysWithinItsLimit(t *testing.T) {
	const count, size = 500, 8 << 10 // 28 MiB from all senders
	runOn(t, []setup{"devices=shm", "devices=model:mlx5"}, 8, "eager_limit=8K unexpected_limit=2M use_eager_rdma=0 receive_queues=P,9000,4", func(r rank) {
		r.meet()
		var before int
		if r.Rank() == 0 {
			before = liveHeap()
		}
		r.meet()
		if r.Rank() != 0 {
			sends := make([]btl.Request, count)
			for i := range sends {
				sends[i] = r.Isend(0, 0, text(i, size))
			}
			r.meet()
			r.wait(sends...)
			return
		}
		r.meet()
		r.Less(liveHeap()-before, 8<<20, "the limit, and the requests and announcements of all ranks")
		for i := range count * (r.Size() - 1) {
			r.expect(1+i/count, 0, text(i%count, size))
		}
	})
}

func TestLoansAreRepaid(t *testing.T) {
	runOn(t, everyPath, 2, "unexpected_limit=64K", func(r rank) {
		for range 500 {
			r.send(r.other(), 0, text(0, small))
			r.expect(r.other(), 0, text(0, small))
		}
		r.Zero(r.Stats()[0].Sent.Rendezvous)
	})
}

func TestAFloodStarvesNobody(t *testing.T) {
	for _, s := range []setup{"devices=shm", "devices=tcp", "devices=model:qlogic"} {
		var heard atomic.Bool
		require.NoError(t, runJob(t, 3, s+" unexpected_limit=1M", func(r rank) {
			switch r.Rank() {
			case 0:
				r.expect(1, 0, nil)
				r.send(2, 0, nil)
				for status := (btl.Status{}); status.Tag != 2; heard.Store(heard.Load() || status.Tag == 1) {
					status = r.expect(btl.AnySource, btl.AnyTag, nil)
				}
			case 1:
				for !heard.Load() {
					r.send(0, 0, nil)
				}
				r.send(0, 2, nil)
			case 2:
				r.expect(0, 0, nil)
				r.send(0, 1, nil)
			}
		}), s)
	}
}

// Quadratic matching would take some 2,500 times as long for 50 times as many.
func TestMatchingInTheWorstOrderGrowsLinearly(t *testing.T) {
	runOn(t, everyPath[:1], 1, "", func(r rank) {
		match := func(count int) time.Duration {
			start, requests := time.Now(), make([]btl.Request, 0, 2*count)
			for _, call := range []func(int, int, []byte) btl.Request{r.Irecv[byte], r.Isend[byte]} {
				for tag := range count {
					requests = append(requests, call(0, tag+len(requests)/count*(count-1-2*tag), nil))
				}
			}
			r.wait(requests...)
			for tag := range count {
				requests[tag] = r.Isend[byte](0, tag, nil)
			}
			for tag := range count {
				requests[count+tag] = r.Irecv[byte](btl.AnySource, count-1-tag, nil)
			}
			r.wait(requests...)
			return time.Since(start)
		}
		few := match(1000)
		for range 3 {
			if match(50_000) < 600*few {
				return
			}
		}
		r.Fail("matching slows down with the number of requests")
	})
}

func TestAShortMessageThatFitsWaitsBehindALongOneThatDoesNot(t *testing.T) {
	runOn(t, []setup{"devices=shm", "devices=model:mlx5"}, 2, "use_eager_rdma=1 eager_limit=1K eager_rdma_size=4K", func(r rank) {
		r.meet()
		sends := make([]btl.Request, 200)
		for i := range sends {
			sends[i] = r.Isend(r.other(), i, text(i, 1+i%2*1000))
		}
		for i := range sends {
			r.Equal(i, r.expect(r.other(), btl.AnyTag, text(i, 1+i%2*1000)).Tag)
		}
		r.wait(sends...)
	})
}
