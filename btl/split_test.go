package btl_test

import (
	"slices"
	"testing"

	"github.com/gobtl/gobtl/btl"
)

// in is the same rank in another Comm.
func (r rank) in(c *btl.Comm, err error) rank {
	r.NoError(err)
	r.Comm = c
	return r
}

func TestSplitNumbersRanksByKey(t *testing.T) {
	runOn(t, []setup{"devices=shm", "devices=tcp", "devices=model:qlogic"}, 6, "", func(r rank) {
		_, err := r.Split(r.ctx, -1, 0)
		r.ErrorContains(err, "color -1")
		if r.Rank() == 5 {
			r.Nil(r.in(r.Split(r.ctx, btl.NoRank, 0)).Comm)
			return
		}
		half := r.in(r.Split(r.ctx, r.Rank()%2, -r.Rank()))
		members := [][]int{{4, 2, 0}, {3, 1}}[r.Rank()%2]
		for _, sub := range []rank{half, half.in(half.Dup(r.ctx))} {
			r.Equal(len(members), sub.Size())
			r.Equal(r.Rank(), members[sub.Rank()])
			previous := (sub.Rank() + sub.Size() - 1) % sub.Size()
			send := sub.Isend((sub.Rank()+1)%sub.Size(), 0, text(r.Rank(), large))
			r.Equal(previous, sub.expect(btl.AnySource, 0, text(members[previous], large)).Source)
			r.wait(send)
		}
	})
}

func TestThousandsOfCommsKeepTheirMessagesApart(t *testing.T) {
	runOn(t, []setup{"devices=shm", "devices=model:qlogic"}, 2, "", func(r rank) {
		wildcard := r.Irecv[byte](btl.AnySource, btl.AnyTag, nil)
		dups := make([]rank, 2100)
		for i := range dups {
			dups[i] = r.in(r.Dup(r.ctx))
			dups[i].send(r.other(), 0, text(i, small))
		}
		for i, dup := range slices.Backward(dups) {
			dup.expect(btl.AnySource, btl.AnyTag, text(i, small))
		}
		r.giveUp(wildcard)
		dups[0].meet()
	})
}

func TestClosingADerivedCommLeavesTheOthers(t *testing.T) {
	runOn(t, everyPath, 2, "", func(r rank) {
		dup := r.in(r.Dup(r.ctx))
		if r.Rank() == 0 {
			receive, toSelf := dup.Irecv[byte](1, 1, nil), dup.Isend(0, 0, text(0, large))
			r.NoError(dup.Close(r.ctx))
			r.ErrorIs(btl.WaitAll(r.ctx, receive), btl.ErrClosed)
			r.ErrorIs(btl.WaitAll(r.ctx, toSelf), btl.ErrClosed)
		} else {
			r.ErrorIs(dup.Send(r.ctx, 0, 0, text(0, large)), btl.ErrPeerLost)
			_, err := dup.Probe(r.ctx, btl.AnySource, 0)
			r.ErrorIs(err, btl.ErrPeerLost)
		}
		alone := r.in(r.Split(r.ctx, r.Rank(), 0))
		r.NoError(alone.Close(r.ctx))
		_, err := alone.Dup(r.ctx)
		r.ErrorIs(err, btl.ErrClosed)
	})
}

func TestCollectivesRunOneAtATime(t *testing.T) {
	runOn(t, everyPath[:1], 1, "", func(r rank) {
		err := r.Collective(func(*btl.Collective) error {
			_, err := r.Split(r.ctx, 0, 0)
			return err
		})
		r.ErrorContains(err, "Dup")
		_, err = r.Dup(r.ctx)
		r.ErrorContains(err, "an earlier collective")
	})
}
