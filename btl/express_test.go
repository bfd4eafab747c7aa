package btl_test

import (
	"bytes"
	"context"
	"sync"
	"testing"

	"github.com/gobtl/gobtl/btl"
)

// Whether a call goes express depends on timing, so these tests repeat each case, for many laps of the ring.
const expressRounds = 300

var smallRings = []setup{"devices=shm eager_rdma_size=4K", "devices=model:mlx5 eager_rdma_size=4K"}

// takeTurns has the ranks alternate as sender and receiver, so that a message often arrives just as it is wanted.
func (r rank) takeTurns(send, receive func(round int)) {
	for round := range 2 * expressRounds {
		if round%2 == r.Rank() {
			send(round / 2)
		} else {
			receive(round / 2)
		}
	}
	r.Positive(r.Stats()[0].Sent.EagerRDMA)
}

// A pacedRank receives only once its message has been sent, and never spins.
// So a busy machine, on which a spinning rank avoids the express path, still takes it.
type pacedRank struct {
	rank
	baton chan struct{}
	ended <-chan struct{} // closed when either rank returns or fails
}

func runPaced(t *testing.T, setups []setup, program func(r pacedRank)) {
	for _, s := range setups {
		baton := make(chan struct{})
		running, end := context.WithCancel(t.Context())
		runOn(t, []setup{s}, 2, "spin_time=0", func(r rank) {
			defer end()
			r.meet()
			program(pacedRank{r, baton, running.Done()})
		})
		end()
	}
}

// pause waits for the other rank's pause, without calling the Comm.
func (r pacedRank) pause() {
	select {
	case r.baton <- struct{}{}:
	case <-r.baton:
	case <-r.ended:
	case <-r.ctx.Done():
		r.NoError(r.ctx.Err())
	}
}

func (r pacedRank) takeTurns(send, receive func(round int)) {
	r.rank.takeTurns(func(round int) {
		send(round)
		r.pause()
	}, func(round int) {
		r.pause()
		receive(round)
	})
}

func TestExpressAndGeneralCallsKeepOneOrder(t *testing.T) {
	// The sizes and the receives have coprime counts, so that each meets each.
	sizes := []int{0, 1, 7, 8, 9, 56, small, 500, 1500, 9 << 10, 70 << 10}
	runOn(t, smallRings, 2, "", func(r rank) {
		const train = 3
		message := func(n int) []byte { return text(n, sizes[n%len(sizes)]) }
		recv := func(from, tag int) func([]byte) (btl.Status, error) {
			return func(buf []byte) (btl.Status, error) { return r.Recv(r.ctx, from, tag, buf) }
		}
		irecv := func(from int) func([]byte) (btl.Status, error) {
			return func(buf []byte) (btl.Status, error) { return r.Irecv(from, 5, buf).Wait(r.ctx) }
		}
		receives := []func([]byte) (btl.Status, error){
			recv(r.other(), 5), recv(r.other(), btl.AnyTag), recv(btl.AnySource, 5), irecv(r.other()), irecv(btl.AnySource),
		}
		r.takeTurns(func(round int) {
			first := r.Isend(r.other(), 5, message(train*round))
			r.send(r.other(), 5, message(train*round+1))
			r.wait(first, r.Isend(r.other(), 5, message(train*round+2)))
		}, func(round int) {
			for n := train * round; n < train*(round+1); n++ {
				want := message(n)
				got := make([]byte, len(want)+8)
				status, err := receives[n%len(receives)](got)
				r.NoError(err)
				r.Equal(btl.Status{Source: r.other(), Tag: 5, Count: len(want), Bytes: len(want)}, status)
				r.same(append(bytes.Clone(want), make([]byte, 8)...), got)
			}
		})
	})
}

func TestExpressReceiveOvertakesNoEarlierOne(t *testing.T) {
	runPaced(t, smallRings, func(r pacedRank) {
		r.takeTurns(func(round int) {
			r.send(r.other(), 0, text(round, 8))
			r.send(r.other(), 0, text(round+1, 8))
		}, func(round int) {
			got := make([]byte, 8)
			earlier := r.Irecv([]int{r.other(), btl.AnySource}[round%2], 0, got)
			r.expect(r.other(), 0, text(round+1, 8))
			r.wait(earlier)
			r.same(text(round, 8), got)
		})
	})
}

func TestExpressReceivePassesOverOtherTagsAndComms(t *testing.T) {
	runPaced(t, smallRings, func(r pacedRank) {
		dup := r.rank
		var err error
		dup.Comm, err = r.Dup(r.ctx)
		r.NoError(err)
		others := []struct {
			rank
			tag int
		}{{r.rank, 1}, {dup, 0}}
		r.takeTurns(func(round int) {
			o := others[round%2]
			passedOver := o.Isend(r.other(), o.tag, text(round, 8))
			r.send(r.other(), 0, text(round+1, 8))
			r.wait(passedOver)
		}, func(round int) {
			o := others[round%2]
			r.expect(r.other(), 0, text(round+1, 8))
			o.expect(r.other(), o.tag, text(round, 8))
		})
	})
}

// receiveEitherWay uses Recv in even rounds and Irecv in odd ones.
func receiveEitherWay[T any](r pacedRank, round int, buf []T) (btl.Status, error) {
	if round%2 == 0 {
		return r.Recv(r.ctx, r.other(), 0, buf)
	}
	return r.Irecv(r.other(), 0, buf).Wait(r.ctx)
}

func TestExpressReceiveReportsTruncation(t *testing.T) {
	const size = 17
	runPaced(t, smallRings, func(r pacedRank) {
		r.takeTurns(func(round int) { r.send(r.other(), 0, text(round, size)) }, func(round int) {
			got, room := make([]byte, size), round%size
			status, err := receiveEitherWay(r, round, got[:room])
			r.ErrorIs(err, btl.ErrTruncated)
			r.Equal(room, status.Count)
			r.same(append(bytes.Clone(text(round, room)), make([]byte, size-room)...), got)
		})
	})
}

func TestExpressReceiveCountsWholeElements(t *testing.T) {
	t.Run("4 bytes", func(t *testing.T) { testElements[uint32](t, 4) })
	t.Run("3 bytes", func(t *testing.T) { testElements[[3]byte](t, 3) })
}

func testElements[T any](t *testing.T, element int) {
	const sizes = 13
	runPaced(t, smallRings, func(r pacedRank) {
		r.takeTurns(func(round int) { r.send(r.other(), 0, text(round, round%sizes)) }, func(round int) {
			status, err := receiveEitherWay(r, round, make([]T, sizes))
			if size := round % sizes; size%element == 0 {
				r.NoError(err)
				r.Equal(btl.Status{Source: r.other(), Count: size / element, Bytes: size}, status)
			} else {
				r.ErrorContains(err, "no whole number")
			}
		})
	})
}

func TestSendRecvFuncUsesOnlyTheExpectedReply(t *testing.T) {
	type reply struct{ tag, size int }
	expected := reply{0, 16}
	replies := []reply{expected, expected, {1, 16}, expected, {0, 8}, expected, {0, 24}}
	runPaced(t, append([]setup{"devices=tcp"}, smallRings...), func(r pacedRank) {
		r.NoError(r.Collective(func(c *btl.Collective) error {
			inside := rank{c.Comm, r.Assertions, r.ctx}
			for round := range 2 * expressRounds {
				out, in := text(round+1, small), replies[round%len(replies)]
				if r.Rank() == 1 {
					inside.send(0, in.tag, text(round, in.size))
					r.pause()
					r.pause()
					inside.expect(0, expected.tag, out)
					continue
				}
				r.pause()
				var used [][]byte
				status, err := c.SendRecvFunc(r.ctx, 1, expected.tag, out, 1, make([]byte, expected.size),
					func(data []byte) { used = append(used, bytes.Clone(data)) })
				r.pause()
				if in.size > expected.size {
					r.ErrorIs(err, btl.ErrTruncated)
				} else {
					r.NoError(err)
					r.Equal(btl.Status{Source: 1, Tag: in.tag, Count: in.size, Bytes: in.size}, status)
				}
				if in == expected {
					r.Equal([][]byte{text(round, in.size)}, used)
				} else {
					r.Empty(used)
				}
			}
			return nil
		}))
	})
}

func TestASecondGoroutineJoinsOneThatHasTheLocksBias(t *testing.T) {
	// Half a streak is enough calls to earn the bias.
	const streaks, streak = 8, 2048
	runOn(t, smallRings[:1], 2, "", func(r rank) {
		swap := func(tag, n int) {
			r.send(r.other(), tag, text(n+r.Rank(), 24))
			r.expect(r.other(), tag, text(n+r.other(), 24))
		}
		var visitors sync.WaitGroup
		for n := range streaks * streak {
			if n%streak == streak/2 {
				visitors.Go(func() { swap(n, n) })
			}
			swap(0, n)
		}
		visitors.Wait()
	})
}
