package bench

import (
	"context"

	"github.com/gobtl/gobtl/bench/report"
)

const defaultMaxSize = 4 << 20

// Latency is osu_latency.
var Latency = Benchmark{
	Name:    "btl_latency",
	Title:   "Latency",
	Summary: "Measure the one-way latency between two ranks, as half a round trip.",
	Unit:    report.Microseconds,
	Ranks:   OnePair,
	Small:   Counts{10000, 100},
	Large:   Counts{1000, 10},
	MaxSize: defaultMaxSize,
	Setup:   pingPong,
}

// MultiLatency is osu_multi_lat.
var MultiLatency = Benchmark{
	Name:       "btl_multi_lat",
	Title:      "Multi Latency",
	Summary:    "Measure the one-way latency of many pairs of ranks at once.",
	Unit:       report.Microseconds,
	Ranks:      ManyPairs,
	Small:      Latency.Small,
	Large:      Latency.Large,
	MaxSize:    defaultMaxSize,
	InLockstep: true,
	Setup:      pingPong,
}

func pingPong(t *Trial) (Loop, error) {
	p, err := newPair(t, true, true)
	if err != nil {
		return Loop{}, err
	}
	c, out, in, partner := t.Group.Comm, p.out[0], p.in[0], p.partner
	initiates, touch := t.Group.Initiates(), t.Options.Touch
	run := func(ctx context.Context, first, end int) error {
		for i := first; i < end; i++ {
			for turn := range 2 {
				if initiates == (turn == 0) {
					if touch {
						produce(out, i)
					}
					if err := c.Send(ctx, partner, tagData, out); err != nil {
						return err
					}
					continue
				}
				if _, err := c.Recv(ctx, partner, tagData, in); err != nil {
					return err
				}
				if touch {
					t.consume(in)
				}
			}
		}
		return nil
	}
	return p.loop(Loop{Run: run, Messages: 2}), nil
}
