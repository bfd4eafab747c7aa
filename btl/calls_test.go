package btl_test

import (
	"bytes"
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
)

var sizes = []int{0, 1, 7, 8, 9, 255, 256, 4097, 12 << 10, 16<<10 + 1, 64<<10 + 1, large}

func TestEverySizeArrivesInOrderWhicheverPathItTakes(t *testing.T) {
	runOn(t, everyPath, 4, "use_eager_rdma=1", func(r rank) {
		var sends []btl.Request
		for to := range r.Size() {
			for i := range 2 * len(sizes) {
				sends = append(sends, r.Isend(to, i, text(r.Rank()*100+i, sizes[i*5%len(sizes)])))
			}
		}
		next, buf := make([]int, r.Size()), make([]byte, large+3)[3:]
		for range sends {
			status, err := r.Recv(r.ctx, btl.AnySource, btl.AnyTag, buf)
			r.NoError(err)
			i := next[status.Source]
			r.Equal(i, status.Tag)
			r.same(text(status.Source*100+i, sizes[i*5%len(sizes)]), buf[:status.Bytes])
			next[status.Source]++
		}
		r.wait(sends...)
	})
}

func TestElementTypes(t *testing.T) {
	type particle struct {
		At   [3]float64
		Kind uint8
	}
	type named struct{ Inner struct{ Name string } }
	runOn(t, everyPath[:1], 2, "", func(r rank) {
		want, got := []particle{{Kind: 1}, {At: [3]float64{1, 2, 3}}}, make([]particle, 3)
		status, err := r.SendRecv(r.ctx, r.other(), btl.MaxTag, want, r.other(), btl.MaxTag, got)
		r.NoError(err)
		r.Equal(btl.Status{Source: r.other(), Tag: btl.MaxTag, Count: 2, Bytes: 64}, status)
		r.Equal(want, got[:2])

		_, err = r.SendRecv(r.ctx, r.other(), 0, make([]byte, 5), r.other(), 0, make([]int32, 2))
		r.ErrorContains(err, "no whole number of 4-byte elements")

		r.NoError(r.Send(r.ctx, r.other(), 0, make([]struct{}, 3)))
		empty, _, err := r.RecvAlloc[struct{}](r.ctx, r.other(), 0)
		r.NoError(err)
		r.Empty(empty)

		r.ErrorContains(r.Send(r.ctx, 0, 0, []named{{}}), "field Inner.Name")
		_, err = r.Recv(r.ctx, 0, 0, []*int{nil})
		r.ErrorContains(err, "holds a pointer")
		_, _, err = r.RecvAlloc[any](r.ctx, 0, 0)
		r.ErrorContains(err, "holds a pointer")
		_, err = r.Alloc[[]byte](1)
		r.ErrorContains(err, "holds a pointer")
		r.ErrorContains(btl.WaitAll(r.ctx, r.Isend(0, 0, []string{""})), "holds a pointer")
		r.ErrorContains(btl.WaitAll(r.ctx, r.Irecv(0, 0, [][1]func(){})), "holds a pointer")
	})
}

func TestBadRanksAndTags(t *testing.T) {
	runOn(t, everyPath[:1], 2, "", func(r rank) {
		buf := make([]byte, 2)
		for _, bad := range []struct {
			peer, tag int
			want      string
		}{
			{-1, 0, "rank -1: want a rank from 0 to 1"}, {2, 0, "rank 2"}, {1 << 32, 0, "rank 4294967296"}, {btl.AnyTag, 0, "AnyTag"},
			{0, -1, "tag -1: want a tag from 0 to 2147483647"}, {0, btl.MaxTag + 1, "tag 2147483648"}, {btl.NoRank, -1, "tag -1"},
		} {
			r.ErrorContains(r.Send(r.ctx, bad.peer, bad.tag, buf), bad.want)
			r.ErrorContains(btl.WaitAll(r.ctx, r.Isend(bad.peer, bad.tag, buf)), bad.want)
			r.ErrorContains(btl.WaitAll(r.ctx, r.Irecv(bad.peer, bad.tag, buf)), bad.want)
			_, err := r.Probe(r.ctx, bad.peer, bad.tag)
			r.ErrorContains(err, bad.want)
			_, err = r.SendRecv(r.ctx, r.Rank(), 0, buf[:1], bad.peer, bad.tag, buf[1:])
			r.ErrorContains(err, bad.want)
		}
		r.ErrorContains(r.Send(r.ctx, btl.AnySource, 0, buf), "AnySource")
		r.ErrorContains(r.Send(r.ctx, 0, btl.AnyTag, buf), "AnyTag")
		_, err := r.SendRecv(r.ctx, 0, 0, buf, 0, 0, buf[1:])
		r.ErrorContains(err, "overlap")

		status, err := r.SendRecv(r.ctx, btl.NoRank, 0, buf, btl.NoRank, 0, buf)
		r.NoError(err)
		r.Equal(btl.Status{Source: btl.NoRank, Tag: btl.AnyTag}, status)
		r.Contains(r.dump(), "nothing is pending")
	})
}

func TestProbeAndRecvAlloc(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		for tag, size := range []int{0, small, large} {
			send := r.Isend(r.other(), tag, text(tag, size))
			status, err := r.Probe(r.ctx, btl.AnySource, tag)
			r.NoError(err)
			r.Equal(btl.Status{Source: r.other(), Tag: tag, Count: size, Bytes: size}, status)
			got, _, err := r.RecvAlloc[byte](r.ctx, r.other(), btl.AnyTag)
			r.NoError(err)
			r.same(text(tag, size), got)
			r.wait(send)
		}
	})
}

func TestBothRanksExchangeMoreThanTheyCanLock(t *testing.T) {
	runOn(t, everyPath, 2, "reg_cache_size=1M", func(r rank) {
		got := make([]byte, 2<<20)
		_, err := r.SendRecv(r.ctx, r.other(), 0, text(r.Rank(), len(got)), r.other(), 0, got)
		r.NoError(err)
		r.same(text(r.other(), len(got)), got)
	})
}

func TestTruncationIsTheReceiversErrorAlone(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		for _, peer := range []int{r.other(), r.Rank()} {
			for _, size := range []int{small, large} {
				for i, room := range []int{0, size / 2, size - 1, size / 2} {
					got := make([]byte, size)
					send := r.Isend(peer, 0, text(i, size))
					if i == 3 {
						r.meet()
					}
					status, err := r.Recv(r.ctx, peer, 0, got[:room])
					r.ErrorIs(err, btl.ErrTruncated)
					r.Equal(room, status.Count)
					r.same(append(bytes.Clone(text(i, room)), make([]byte, size-room)...), got)
					r.wait(send)
				}
			}
		}
	})
}

func TestEagerLimitZeroMakesEverySendWait(t *testing.T) {
	runOn(t, everyPath, 2, "eager_limit=0", func(r rank) {
		for _, peer := range []int{r.other(), r.Rank()} {
			send := r.Isend[byte](peer, 0, nil)
			r.meet()
			_, done, _ := send.Test()
			r.False(done)
			r.meet()
			r.expect(peer, 0, nil)
			r.wait(send)
		}
	})
}

func TestRequestLifeCycle(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		var zero btl.Request
		zero.Cancel()
		<-zero.Done()
		r.wait(zero)

		receive := r.Irecv(r.other(), 0, make([]byte, 1))
		ended, cancel := context.WithCancel(r.ctx)
		cancel()
		_, err := receive.Wait(ended)
		r.ErrorIs(err, context.Canceled)
		r.ErrorIs(btl.WaitAll(ended, zero, receive), context.Canceled)
		i, _, err := btl.WaitAny(ended, []btl.Request{zero, receive})
		r.ErrorIs(err, context.Canceled)
		r.Equal(-1, i)
		r.meet()
		r.send(r.other(), 0, text(0, 2))
		<-receive.Done()
		_, done, err := receive.Test()
		r.True(done)
		r.ErrorIs(err, btl.ErrTruncated)

		// The old handle has no hold on the request that reuses its memory.
		next := r.Irecv(r.other(), 1, make([]byte, 1))
		receive.Cancel()
		r.wait(receive)
		requests := []btl.Request{zero, next, r.Irecv(r.other(), 2, make([]byte, 1)), zero}
		for _, tag := range []int{2, 1} {
			r.meet()
			r.send(r.other(), tag, text(0, 1))
			i, status, err := btl.WaitAny(r.ctx, requests)
			r.NoError(err)
			r.Equal([]int{tag, tag}, []int{i, status.Tag})
			r.Zero(requests[i])
		}
		i, _, err = btl.WaitAny(r.ctx, requests)
		r.NoError(err)
		r.Equal(-1, i)

		got := make([]byte, large)
		r.Error(btl.WaitAll(r.ctx, r.Isend(-1, 0, got), r.Irecv(r.other(), 3, got), r.Isend(r.other(), 3, text(3, large))))
		r.same(text(3, large), got)
	})
}

func TestTransfersProgressWhileNobodyCalls(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		got := make([]byte, large)
		receive, send := r.Irecv(r.other(), 0, got), r.Isend(r.other(), 0, text(0, large))
		for _, request := range []btl.Request{receive, send} {
			select {
			case <-request.Done():
			case <-r.ctx.Done():
				r.Fail("no progress", r.dump())
			}
		}
		r.wait(receive, send)
		r.same(text(0, large), got)
	})
}

func TestManyGoroutines(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		var goroutines sync.WaitGroup
		for tag := range 16 {
			goroutines.Go(func() {
				for i, size := range sizes {
					send := r.Isend(r.other(), tag, text(tag*100+i, size))
					r.expect(r.other(), tag, text(tag*100+i, size))
					r.wait(send)
				}
			})
		}
		goroutines.Wait()
	})
}

func TestMessagesHandVariablesOverWithoutARace(t *testing.T) {
	for _, s := range everyPath {
		counter := 0
		require.NoError(t, runJob(t, 2, s, func(r rank) {
			for i, size := range sizes {
				if i%2 == r.Rank() {
					counter++
					r.send(r.other(), 0, text(0, size))
				} else {
					r.expect(r.other(), 0, text(0, size))
				}
			}
		}))
		require.Equal(t, len(sizes), counter)
	}
}

func TestAllocAndFree(t *testing.T) {
	for _, s := range everyPath {
		var (
			comms [2]*btl.Comm
			kept  [2][]byte
		)
		require.NoError(t, runJob(t, 2, s, func(r rank) {
			_, err := r.Alloc[int](-1)
			r.ErrorContains(err, "-1 elements")
			r.ErrorContains(r.Free(make([]byte, 1)), "Alloc")
			for i := range 3 {
				buf, err := r.Alloc[byte](2 * large)
				r.NoError(err)
				r.same(make([]byte, 2*large), buf)
				copy(buf, text(i+r.Rank(), large))
				receive := r.Irecv(r.other(), 0, buf[large:])
				r.ErrorContains(r.Free(buf), "in use by a pending receive")
				r.meet()
				r.wait(r.Isend(r.other(), 0, buf[:large]), receive)
				r.same(text(i+r.other(), large), buf[large:])
				if comms[r.Rank()], kept[r.Rank()] = r.Comm, buf; i < 2 {
					r.NoError(r.Free(buf))
					r.Error(r.Free(buf))
				}
			}
		}), s)
		for i, c := range comms {
			require.True(t, bytes.Equal(text(2+i, large), kept[i][:large]), "valid after Close")
			require.NoError(t, c.Free(kept[i]), s)
		}
	}
}

func TestCloseDeliversSendsAndFailsReceives(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		if r.Rank() == 1 {
			for i, size := range sizes {
				r.expect(0, i, text(i, size))
			}
			_, err := r.Recv[byte](r.ctx, 0, 0, nil)
			r.ErrorIs(err, btl.ErrPeerLost)
			return
		}
		for i, size := range sizes {
			r.Isend(1, i, text(i, size))
		}
		receive := r.Irecv[byte](1, 0, nil)
		r.NoError(r.Close(r.ctx))
		r.ErrorIs(btl.WaitAll(r.ctx, receive), btl.ErrClosed)
		r.ErrorIs(r.Send[byte](r.ctx, 1, 0, nil), btl.ErrClosed)
		_, err := r.Alloc[byte](1)
		r.ErrorIs(err, btl.ErrClosed)
	})
}

func TestCloseReportsASendThatNobodyTook(t *testing.T) {
	for to := range 2 {
		require.ErrorContains(t, runJob(t, 2, "devices=shm", func(r rank) {
			if r.Rank() == 0 {
				r.Isend(to, 0, text(0, large))
			}
		}), "may not have been delivered")
	}
}

func TestDumpAndDeadlinesShowWhatIsPending(t *testing.T) {
	runOn(t, everyPath[:1], 2, "", func(r rank) {
		send := r.Isend(r.other(), 5, text(0, large))
		r.meet()
		receive := r.Irecv(btl.AnySource, 6, make([]byte, 3))
		_, err := receive.Wait(r.soon())
		r.ErrorIs(err, context.DeadlineExceeded)
		r.ErrorContains(err, "receive from AnySource, tag 6, 3 bytes")
		for _, report := range []string{err.Error(), r.dump()} {
			r.Regexp(`pending send to rank \d, tag 5, 307200 bytes: no receive has matched it`, report)
			r.Regexp(`unmatched message from rank \d, tag 5, 307200 bytes`, report)
		}
		r.meet()
		r.expect(r.other(), 5, text(0, large))
		r.wait(send)
	})
}
