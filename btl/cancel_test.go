package btl_test

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/gobtl/gobtl/btl"
)

func (r rank) giveUp(request btl.Request) {
	request.Cancel()
	r.ErrorIs(btl.WaitAll(r.ctx, request), context.Canceled)
}

func TestCancelledReceiveLosesNoMessage(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		abandoned := make([]byte, large)
		_, err := r.Recv(r.soon(), r.other(), 0, abandoned)
		r.ErrorIs(err, context.DeadlineExceeded)
		r.giveUp(r.Irecv(btl.AnySource, 0, abandoned))
		r.meet()
		send := r.Isend(r.other(), 0, text(0, large))
		r.expect(r.other(), 0, text(0, large))
		r.wait(send)
		r.same(make([]byte, large), abandoned)
	})
}

func TestCancelledProbeLeavesNothingPending(t *testing.T) {
	runOn(t, everyPath[:1], 2, "", func(r rank) {
		_, err := r.Probe(r.soon(), r.Rank(), 0)
		r.ErrorIs(err, context.DeadlineExceeded)
		r.Contains(r.dump(), "nothing is pending")
	})
}

func TestCancelledSendIsWithdrawnUnlessItWasProbed(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		for _, peer := range []int{r.other(), r.Rank()} {
			unseen := r.Isend(peer, 0, text(0, large))
			r.meet()
			r.giveUp(unseen)
			r.meet()
			r.meet()

			buf := bytes.Clone(text(1, large-1))
			seen := r.Isend(peer, 0, buf)
			status, err := r.Probe(r.ctx, peer, 0)
			r.NoError(err)
			r.Equal(len(buf), status.Bytes)
			r.meet()
			r.giveUp(seen)
			clear(buf)
			r.meet()
			r.expect(peer, 0, text(1, large-1))
			r.meet()
		}
	})
}

func TestManyWithdrawalsSpareTheSendsThatFollow(t *testing.T) {
	runOn(t, everyPath, 2, "eager_limit=0 max_send_wr=2", func(r rank) {
		var sends []btl.Request
		for range 200 {
			sends = append(sends, r.Isend(r.other(), 0, text(0, 1)))
		}
		r.meet()
		for i := range sends {
			r.giveUp(sends[i])
			sends[i] = r.Isend(r.other(), 1, text(i, small))
		}
		for i := range sends {
			r.expect(r.other(), 1, text(i, small))
		}
		r.wait(sends...)
		r.meet()
	})
}

// A receive that matches an old announcement can be cancelled until the sender
// answers, which here is a race. Whoever wins it, the order must hold.
func TestCancellingAMatchedReceiveKeepsTheOrder(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		for _, second := range []int{large, small, large, small} {
			if r.Rank() == 0 {
				sends := []btl.Request{r.Isend(1, 0, text(0, large)), r.Isend(1, 0, text(1, second))}
				r.meet()
				r.wait(sends...)
				continue
			}
			r.meet()
			time.Sleep(3 * time.Millisecond)
			a, b := make([]byte, large), make([]byte, large)
			cancelled, kept := r.Irecv(0, 0, a), r.Irecv(0, 0, b)
			cancelled.Cancel()
			if btl.WaitAll(r.ctx, cancelled) != nil {
				a, b = b, a
				r.wait(r.Irecv(0, 0, b))
			}
			r.wait(kept)
			r.same(text(0, large), a)
			r.same(text(1, second), b[:second])
		}
	})
}
