package speed

import (
	"cmp"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gobtl/gobtl/btl"
)

// sizes are none that anything is tuned to.
var sizes = []int{24, 3000, 700_000}

// A step is one iteration of a pattern, at either of two ranks.
type step func(ctx context.Context, c *btl.Comm, out, in []byte) error

// timePair times a step between ranks 0 and 1 of a job of goroutines, in which
// every other rank is connected to them and quiet.
func timePair(b *testing.B, ranks int, each step, opts ...btl.Option) {
	for _, size := range sizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			require.NoError(b, btl.RunLocal(b.Context(), ranks, func(ctx context.Context, c *btl.Comm) error {
				if c.Rank() > 1 {
					_, err := c.Recv(ctx, 0, 0, []byte{})
					return err
				}
				for rank := range ranks {
					if rank != c.Rank() {
						if _, err := c.Route(ctx, rank); err != nil {
							return err
						}
					}
				}
				out, in := make([]byte, size), make([]byte, size)
				for i := -min(b.N, 50); i < b.N; i++ {
					if i == 0 && c.Rank() == 0 {
						b.ResetTimer()
					}
					if err := each(ctx, c, out, in); err != nil {
						return err
					}
				}
				if c.Rank() == 0 {
					b.StopTimer()
					for rank := 2; rank < ranks; rank++ {
						c.Isend(rank, 0, []byte{})
					}
				}
				return nil
			}, opts...))
		})
	}
}

// roundTrip is a message and its echo, received in the given way.
func roundTrip(tag int, receive func(ctx context.Context, c *btl.Comm, in []byte) error) step {
	return func(ctx context.Context, c *btl.Comm, out, in []byte) (err error) {
		for turn := 0; turn < 2 && err == nil; turn++ {
			if turn == c.Rank() {
				err = c.Send(ctx, 1-c.Rank(), tag, out)
			} else {
				err = receive(ctx, c, in)
			}
		}
		return err
	}
}

func plain(tag int) step {
	return roundTrip(tag, func(ctx context.Context, c *btl.Comm, in []byte) error {
		_, err := c.Recv(ctx, 1-c.Rank(), tag, in)
		return err
	})
}

func BenchmarkRoundTrip(b *testing.B) { timePair(b, 2, plain(0)) }

func BenchmarkWithoutEagerRDMA(b *testing.B) {
	timePair(b, 2, plain(0), btl.WithSetting("use_eager_rdma", "0"))
}

func BenchmarkWithoutSingleCopy(b *testing.B) {
	timePair(b, 2, plain(0), btl.WithSetting("single_copy", "0"))
}

func BenchmarkQuietPeers(b *testing.B) {
	for _, ranks := range []int{16, 64} {
		b.Run(fmt.Sprint(ranks), func(b *testing.B) { timePair(b, ranks, plain(0)) })
	}
}

func BenchmarkWildcards(b *testing.B) {
	timePair(b, 2, roundTrip(0, func(ctx context.Context, c *btl.Comm, in []byte) error {
		_, err := c.Recv(ctx, btl.AnySource, btl.AnyTag, in)
		return err
	}))
}

func BenchmarkProbe(b *testing.B) {
	timePair(b, 2, roundTrip(0, func(ctx context.Context, c *btl.Comm, in []byte) error {
		status, err := c.Probe(ctx, btl.AnySource, btl.AnyTag)
		if err == nil {
			_, err = c.Recv(ctx, status.Source, status.Tag, in)
		}
		return err
	}))
}

func BenchmarkFreshBuffers(b *testing.B) {
	timePair(b, 2, roundTrip(0, func(ctx context.Context, c *btl.Comm, _ []byte) error {
		_, _, err := c.RecvAlloc[byte](ctx, 1-c.Rank(), 0)
		return err
	}))
}

func BenchmarkDeadlines(b *testing.B) {
	timePair(b, 2, roundTrip(0, func(ctx context.Context, c *btl.Comm, in []byte) error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		_, err := c.Recv(ctx, 1-c.Rank(), 0, in)
		return err
	}))
}

func BenchmarkTest(b *testing.B) {
	timePair(b, 2, roundTrip(0, func(_ context.Context, c *btl.Comm, in []byte) error {
		for r := c.Irecv(1-c.Rank(), 0, in); ; {
			if _, done, err := r.Test(); done {
				return err
			}
		}
	}))
}

func BenchmarkDone(b *testing.B) {
	timePair(b, 2, roundTrip(0, func(ctx context.Context, c *btl.Comm, in []byte) error {
		r := c.Irecv(1-c.Rank(), 0, in)
		<-r.Done()
		_, err := r.Wait(ctx)
		return err
	}))
}

// BenchmarkWaitAny has 15 other receives pending, which never match.
func BenchmarkWaitAny(b *testing.B) {
	var (
		pending [2][16]btl.Request
		owner   [2]*btl.Comm
	)
	timePair(b, 2, roundTrip(0, func(ctx context.Context, c *btl.Comm, in []byte) error {
		rs := pending[c.Rank()][:]
		for tag := 1; owner[c.Rank()] != c && tag < len(rs); tag++ {
			rs[tag-1] = c.Irecv(c.Rank(), tag, []byte{})
		}
		owner[c.Rank()], rs[len(rs)-1] = c, c.Irecv(1-c.Rank(), 0, in)
		_, _, err := btl.WaitAny(ctx, rs)
		return err
	}))
}

// BenchmarkUnexpected receives 32 messages in the reverse of their order.
func BenchmarkUnexpected(b *testing.B) {
	timePair(b, 2, func(ctx context.Context, c *btl.Comm, out, in []byte) error {
		var sends [32]btl.Request
		for tag := range sends {
			sends[tag] = c.Isend(1-c.Rank(), tag, out)
		}
		for tag := range sends {
			if _, err := c.Recv(ctx, 1-c.Rank(), len(sends)-1-tag, in); err != nil {
				return err
			}
		}
		return btl.WaitAll(ctx, sends[:]...)
	})
}

func BenchmarkToSelf(b *testing.B) {
	timePair(b, 2, func(ctx context.Context, c *btl.Comm, out, in []byte) error {
		_, err := c.SendRecv(ctx, c.Rank(), 0, out, c.Rank(), 0, in)
		return err
	})
}

// BenchmarkGoroutines shares the round trips among goroutines of each rank, with a tag each.
func BenchmarkGoroutines(b *testing.B) {
	for _, count := range []int{1, 2, 8, 64} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			require.NoError(b, btl.RunLocal(b.Context(), 2, func(ctx context.Context, c *btl.Comm) error {
				var all errgroup.Group
				for tag := range count {
					all.Go(func() (err error) {
						each, out, in := plain(tag), make([]byte, sizes[0]), make([]byte, sizes[0])
						for i := tag; i < b.N && err == nil; i += count {
							err = each(ctx, c, out, in)
						}
						return err
					})
				}
				return all.Wait()
			}))
		})
	}
}

// BenchmarkWholeJob starts and closes two ranks, with and without a first message.
func BenchmarkWholeJob(b *testing.B) {
	for name, each := range map[string]step{"empty": func(context.Context, *btl.Comm, []byte, []byte) error { return nil }, "message": plain(0)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, btl.RunLocal(b.Context(), 2, func(ctx context.Context, c *btl.Comm) error { return each(ctx, c, nil, nil) }))
			}
		})
	}
}

// BenchmarkProcessorTime plays both ranks of a stream in one goroutine, which
// leaves only the instructions that a small message takes, at both ends.
func BenchmarkProcessorTime(b *testing.B) {
	const window = 64
	partner, finished := make(chan *btl.Comm), make(chan struct{})
	require.NoError(b, btl.RunLocal(b.Context(), 2, func(ctx context.Context, c *btl.Comm) (err error) {
		if c.Rank() == 1 {
			partner <- c
			<-finished
			return nil
		}
		defer close(finished)
		receiver, out, in := <-partner, make([]byte, 8), make([]byte, 8)
		var requests [2 * window]btl.Request
		for i := 0; i < b.N && err == nil; i += window {
			for j := range window {
				requests[window+j] = receiver.Irecv(0, 0, in)
			}
			for j := range window {
				requests[j] = c.Isend(1, 0, out)
			}
			err = cmp.Or(btl.WaitAll(ctx, requests[:]...), btl.WaitAll(ctx, c.Irecv(1, 0, out), receiver.Isend(0, 0, in)))
		}
		return err
	}))
}
