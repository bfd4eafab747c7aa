package bench

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/gobtl/gobtl/bench/report"
)

// Measure runs b at one size. Every member of g calls it with the same size
// and options, and gets the same row. Wrong data is not an error, but shows in
// the row's Validation.
func (b Benchmark) Measure(ctx context.Context, g Group, size int, o Options) (report.Row, error) {
	if err := cmp.Or(b.Ranks.Check(g.Size()), b.Check(size, o)); err != nil {
		return report.Row{}, fmt.Errorf("bench: %w", err)
	}
	m := measurement{b, g, size, o}
	row, err := m.run(ctx)
	if err != nil {
		return report.Row{}, fmt.Errorf("at %d bytes: %w", size, err)
	}
	return row, nil
}

// A measurement is a benchmark at one size.
type measurement struct {
	Benchmark
	group   Group
	size    int
	options Options
}

// A timing is what one rank saw of one trial.
type timing struct {
	messages   int // per iteration
	iterations int
	total      time.Duration
	each       []time.Duration // kept only for percentiles
	corrupt    bool
}

func (m measurement) run(ctx context.Context) (report.Row, error) {
	var t timing
	var err error
	if m.options.Time > 0 {
		t, err = m.longEnough(ctx)
	} else {
		t, err = m.trial(ctx, m.counts(m.size, m.options), m.timeEach)
	}
	if err != nil {
		return report.Row{}, err
	}
	return m.summarize(ctx, t)
}

// longEnough doubles the iterations until a trial, with its set-up and a tenth
// for warm-up, takes the first member longer than the time asked for.
func (m measurement) longEnough(ctx context.Context) (timing, error) {
	const fewest = 4 // never reported, since it pays for connecting
	timer := timeWhole
	if m.options.Validate || len(m.options.Percentiles) > 0 {
		timer = m.timeEach
	}
	corrupt := false
	for iterations := fewest; ; iterations *= 2 {
		counts := Counts{iterations, iterations / 10}
		if m.Window > 0 {
			counts.Warmup++
		}
		if err := m.group.barrier(ctx); err != nil {
			return timing{}, err
		}
		start := time.Now()
		t, err := m.trial(ctx, counts, timer)
		if err != nil {
			return timing{}, err
		}
		corrupt = corrupt || t.corrupt
		enough, err := share(ctx, m.group, time.Since(start) > m.options.Time && iterations > fewest)
		if err != nil || enough[0] {
			t.corrupt = corrupt
			return t, err
		}
	}
}

type timer func(context.Context, Loop, Counts) (timing, error)

func (m measurement) trial(ctx context.Context, counts Counts, timer timer) (t timing, err error) {
	trial := &Trial{Group: m.group, Size: m.size, Window: m.window(m.options), Options: m.options}
	defer func() { err = cmp.Or(err, trial.release()) }()
	runtime.GC() // frees the last trial's buffers for reuse, as free does in C
	loop, err := m.Setup(trial)
	if err != nil {
		return timing{}, err
	}
	// New buffers can set off a collection, which must not run into the loop.
	// The barrier keeps one rank's set-up off another's clock.
	runtime.GC()
	if err := m.group.barrier(ctx); err != nil {
		return timing{}, err
	}
	t, err = timer(ctx, loop, counts)
	t.messages, t.iterations = loop.Messages, counts.Iterations
	return t, err
}

// timeWhole reads the clock only before and after the loop.
func timeWhole(ctx context.Context, loop Loop, counts Counts) (timing, error) {
	if err := loop.Run(ctx, -counts.Warmup, 0); err != nil {
		return timing{}, err
	}
	start := time.Now()
	err := loop.Run(ctx, 0, counts.Iterations)
	return timing{total: time.Since(start)}, err
}

// timeEach times every iteration apart, as OSU does.
func (m measurement) timeEach(ctx context.Context, loop Loop, counts Counts) (timing, error) {
	var t timing
	validate, repeats := m.options.Validate, 0
	if validate {
		repeats = m.options.Repeats
	}
	if len(m.options.Percentiles) > 0 {
		t.each = make([]time.Duration, counts.Iterations)
	}
	epoch, number := time.Now(), 0 // time.Since reads one clock, and time.Now two
	for i := -counts.Warmup; i < counts.Iterations; i++ {
		var took time.Duration
		for range repeats + 1 {
			if validate {
				loop.Fill(number)
			}
			if validate || m.InLockstep {
				if err := m.group.barrier(ctx); err != nil {
					return t, err
				}
			}
			start := time.Since(epoch)
			if err := loop.Run(ctx, number, number+1); err != nil {
				return t, err
			}
			took = time.Since(epoch) - start
			if validate && !loop.Verify(number) {
				t.corrupt = true
			}
			number++
		}
		if i >= 0 {
			t.total += took
			if t.each != nil {
				t.each[i] = took
			}
		}
	}
	return t, nil
}
