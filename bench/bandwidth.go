package bench

import (
	"context"

	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/btl"
)

const defaultWindow = 64

// Bandwidth is osu_bw.
var Bandwidth = Benchmark{
	Name:    "btl_bw",
	Title:   "Bandwidth",
	Summary: "Measure the bandwidth from one rank to another, a window of messages at a time.",
	Unit:    report.MegabytesPerSecond,
	Ranks:   OnePair,
	Small:   Counts{100, 10},
	Large:   Counts{20, 2},
	MaxSize: defaultMaxSize,
	Window:  defaultWindow,
	Setup:   streamOneWay,
}

// BiBandwidth is osu_bibw.
var BiBandwidth = Benchmark{
	Name:     "btl_bibw",
	Title:    "Bi-Directional Bandwidth",
	Summary:  "Measure the total bandwidth of two ranks that send to each other at once.",
	Unit:     report.MegabytesPerSecond,
	Ranks:    OnePair,
	Small:    Bandwidth.Small,
	Large:    Bandwidth.Large,
	MaxSize:  defaultMaxSize,
	Window:   defaultWindow,
	BothWays: true,
	Setup:    streamBothWays,
}

// MultiBandwidth is osu_mbw_mr.
var MultiBandwidth = Benchmark{
	Name:       "btl_mbw_mr",
	Title:      "Multiple Bandwidth / Message Rate",
	Summary:    "Measure the total bandwidth and message rate of many pairs of ranks.",
	Unit:       report.MegabytesPerSecond,
	Ranks:      ManyPairs,
	Small:      Bandwidth.Small,
	Large:      Bandwidth.Small,
	MaxSize:    defaultMaxSize,
	Window:     defaultWindow,
	InLockstep: true,
	Setup:      streamOneWay,
}

// streamOneWay sends a window, which the receiver answers with one byte.
func streamOneWay(t *Trial) (Loop, error) {
	sends := t.Group.Initiates()
	p, err := newPair(t, sends, !sends)
	if err != nil {
		return Loop{}, err
	}
	c, requests, reply := t.Group.Comm, make([]btl.Request, t.Window), make([]byte, 1)
	run := func(ctx context.Context, first, end int) error {
		for i := first; i < end; i++ {
			err := p.transferWindow(ctx, requests, i)
			switch {
			case err != nil:
			case sends:
				_, err = c.Recv(ctx, p.partner, tagReply, reply)
			default:
				err = c.Send(ctx, p.partner, tagReply, reply)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return p.loop(Loop{Run: run, Messages: t.Window}), nil
}

func streamBothWays(t *Trial) (Loop, error) {
	p, err := newPair(t, true, true)
	if err != nil {
		return Loop{}, err
	}
	requests := make([]btl.Request, 2*t.Window)
	run := func(ctx context.Context, first, end int) error {
		for i := first; i < end; i++ {
			if err := p.transferWindow(ctx, requests, i); err != nil {
				return err
			}
		}
		return nil
	}
	return p.loop(Loop{Run: run, Messages: 2 * t.Window}), nil
}

// transferWindow starts the receives, then the sends, and waits for all.
// requests has room for exactly those.
func (p *pair) transferWindow(ctx context.Context, requests []btl.Request, iteration int) error {
	c, partner, touch := p.Group.Comm, p.partner, p.Options.Touch
	for i, message := range p.in {
		requests[i] = c.Irecv(partner, tagData, message)
	}
	sends := requests[len(p.in):]
	for i, message := range p.out {
		if touch {
			produce(message, iteration)
		}
		sends[i] = c.Isend(partner, tagData, message)
	}
	if err := btl.WaitAll(ctx, requests...); err != nil {
		return err
	}
	if touch {
		for _, message := range p.in {
			p.consume(message)
		}
	}
	return nil
}
