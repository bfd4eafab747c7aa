package bench

import (
	"context"
	"errors"

	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/btl/coll"
	"github.com/gobtl/gobtl/internal/mem"
)

// The benchmarks of collectives, like OSU's of the same names. Their group is a whole Comm.
var (
	Allreduce = collective(Benchmark{
		Name:    "btl_allreduce",
		Title:   "Allreduce Latency",
		Summary: "Measure the time of a sum of float32 over all ranks, in place.",
		Floats:  true,
	}, allreduce)

	Bcast = collective(Benchmark{
		Name:    "btl_bcast",
		Title:   "Broadcast Latency",
		Summary: "Measure the time of a broadcast from rank 0.",
	}, bcast)

	Alltoall = collective(Benchmark{
		Name:    "btl_alltoall",
		Title:   "All-to-All Personalized Exchange Latency",
		Summary: "Measure the time in which every rank sends a message to every rank.",
	}, alltoall)

	Barrier = collective(Benchmark{
		Name:    "btl_barrier",
		Title:   "Barrier Latency",
		Summary: "Measure the time of a barrier.",
		NoData:  true,
	}, barrier)
)

const (
	collectiveMaxSize = 1 << 20
	floatSize         = 4
)

// A collectiveCall is one rank's part in a collective at one size.
type collectiveCall struct {
	call    func(context.Context) error
	out, in []byte // what it sends and receives
	fill    func(iteration int)
	verify  func(iteration int) bool
}

// collective completes b with what all collectives share.
func collective(b Benchmark, prepare func(*Trial, *btl.Comm) (collectiveCall, error)) Benchmark {
	b.Unit, b.Ranks, b.Small, b.Large = report.Microseconds, AnyRanks, Counts{1000, 100}, Counts{100, 10}
	if b.NoData {
		b.Large = b.Small
	} else {
		b.MaxSize, b.InLockstep = collectiveMaxSize, true
	}
	b.Setup = func(t *Trial) (Loop, error) {
		if t.Group.Size() != t.Group.Comm.Size() {
			return Loop{}, errors.New("bench: a collective needs all ranks of its Comm; make one for the group with Split")
		}
		c, err := prepare(t, t.Group.Comm)
		touch := t.Options.Touch
		run := func(ctx context.Context, first, end int) error {
			for i := first; i < end; i++ {
				if touch {
					produce(c.out, i)
				}
				if err := c.call(ctx); err != nil {
					return err
				}
				if touch {
					t.consume(c.in)
				}
			}
			return nil
		}
		return Loop{Run: run, Fill: c.fill, Verify: c.verify, Messages: 1}, err
	}
	return b
}

func barrier(_ *Trial, c *btl.Comm) (collectiveCall, error) {
	return collectiveCall{call: func(ctx context.Context) error { return coll.Barrier(ctx, c) }}, nil
}

func allreduce(t *Trial, c *btl.Comm) (collectiveCall, error) {
	buf, err := t.Buffer(t.Size)
	floats := mem.Slice[float32](buf, len(buf)/floatSize)

	// Each rank adds its own multiple of a small whole number, so that every sum is exact.
	weight := func(rank int) int { return 1 + rank%7 }
	value := func(iteration, i, weight int) float32 { return float32((1 + (iteration+i)%61) * weight) }
	total := 0
	for rank := range c.Size() {
		total += weight(rank)
	}
	return collectiveCall{
		call: func(ctx context.Context) error { return coll.Allreduce(ctx, c, floats, coll.Sum) },
		out:  buf, in: buf,
		fill: func(iteration int) {
			for i := range floats {
				floats[i] = value(iteration, i, weight(c.Rank()))
			}
		},
		verify: func(iteration int) bool {
			for i, sum := range floats {
				if sum != value(iteration, i, total) {
					return false
				}
			}
			return true
		},
	}, err
}

func bcast(t *Trial, c *btl.Comm) (collectiveCall, error) {
	const root = 0
	buf, err := t.Buffer(t.Size)
	out, in := []byte(nil), buf
	if c.Rank() == root {
		out, in = buf, nil
	}
	return collectiveCall{
		call: func(ctx context.Context) error { return coll.Bcast(ctx, c, root, buf) },
		out:  out, in: in,
		fill:   func(iteration int) { Pattern{root, iteration, 0}.Fill(out) },
		verify: func(iteration int) bool { return Pattern{root, iteration, 0}.Matches(buf) },
	}, err
}

func alltoall(t *Trial, c *btl.Comm) (collectiveCall, error) {
	whole := t.Size * c.Size()
	if err := (Benchmark{}).checkMemory(whole, t.Options); err != nil {
		return collectiveCall{}, err
	}
	out, outErr := t.Buffer(whole)
	in, inErr := t.Buffer(whole)
	return collectiveCall{
		call: func(ctx context.Context) error { return coll.Alltoall(ctx, c, out, in) },
		out:  out, in: in,
		fill: func(iteration int) {
			for to := range c.Size() {
				Pattern{c.Rank(), iteration, to}.Fill(out[to*t.Size:][:t.Size])
			}
		},
		verify: func(iteration int) bool {
			for from := range c.Size() {
				if !(Pattern{from, iteration, c.Rank()}).Matches(in[from*t.Size:][:t.Size]) {
					return false
				}
			}
			return true
		},
	}, errors.Join(outErr, inErr)
}
