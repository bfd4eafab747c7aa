package bench

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Options vary a measurement. The zero value is OSU's default method.
type Options struct {
	Iterations int  // 0 for the benchmark's own
	Warmup     *int // nil for the benchmark's own
	Window     int  // 0 for the benchmark's own

	// Time, if set, replaces the counts: iterations double until one run lasts
	// longer than this, and that run is reported. It is timed as a whole, unless
	// Validate or Percentiles need each iteration apart.
	Time time.Duration

	Alloc           bool // take the buffers from Comm.Alloc
	SeparateBuffers bool // give each message of a window its own buffer
	Touch           bool // write each message before sending it and read it after, in the timed loop

	Validate bool // check every byte of every message
	Repeats  int  // when validating, further untimed runs of each iteration

	Percentiles []float64
}

const (
	mostIterations = 100_000_000
	widestWindow   = 1 << 16
)

func (o Options) separateBuffers() bool { return o.SeparateBuffers || o.Touch || o.Validate }

func (b Benchmark) window(o Options) int {
	if b.Window == 0 {
		return 1
	}
	return cmp.Or(o.Window, b.Window)
}

func (b Benchmark) counts(size int, o Options) Counts {
	counts := b.Small
	if size > LargeSize {
		counts = b.Large
	}
	counts.Iterations = cmp.Or(o.Iterations, counts.Iterations)
	if o.Warmup != nil {
		counts.Warmup = *o.Warmup
	}
	return counts
}

// Check returns an error if b cannot be measured at this size with these options.
func (b Benchmark) Check(size int, o Options) error {
	counts := b.counts(size, o)
	if err := cmp.Or(
		within("the number of iterations", counts.Iterations, 1, mostIterations),
		within("the number of warm-up iterations", counts.Warmup, 0, mostIterations),
		within("the number of validation repeats", o.Repeats, 0, mostIterations),
		within("the window", b.window(o), 1, widestWindow),
	); err != nil {
		return err
	}
	for _, percent := range o.Percentiles {
		if !(percent > 0 && percent <= 100) {
			return fmt.Errorf("a percentile is above 0 and at most 100, not %g", percent)
		}
	}
	switch {
	case size < 0:
		return fmt.Errorf("a message cannot have %d bytes", size)
	case b.Floats && size%floatSize != 0:
		return fmt.Errorf("messages of float32 cannot have %d bytes: give a multiple of %d", size, floatSize)
	case b.NoData && (size > 0 || o.Validate):
		return errors.New("this benchmark moves no data, so it has no size and nothing to validate")
	case o.Time < 0:
		return fmt.Errorf("a run cannot last %v", o.Time)
	case o.Time > 0 && (o.Iterations != 0 || o.Warmup != nil):
		return errors.New("a run of a given time chooses its own iterations and warm-up: give the time or the counts")
	case o.Touch && o.Validate:
		return errors.New("touching would spoil the data that validation checks: choose one")
	}
	return b.checkMemory(size, o)
}

func within(what string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("%s must be from %d to %d, not %d", what, least, most, n)
	}
	return nil
}

// checkMemory refuses buffers that two ranks could not hold on this host,
// since running out of memory ends a Go program with no error to handle.
func (b Benchmark) checkMemory(size int, o Options) error {
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return fmt.Errorf("read the size of memory: %w", err)
	}
	const gib = 1 << 30
	need, limit := 2*float64(size), float64(host.Totalram)*float64(host.Unit)/2
	if o.separateBuffers() {
		need *= float64(b.window(o))
	}
	if need > limit {
		return fmt.Errorf("messages of %d bytes need %.1f GiB of buffers in each rank, over half of this host's %.1f GiB: lower the size or the window", size, need/gib, 2*limit/gib)
	}
	return nil
}

// Sizes lists the message sizes from least, doubling, up to most. 1 follows 0.
func Sizes(least, most int) []int {
	var sizes []int
	for size := least; size <= most && size >= 0; size = max(1, 2*size) {
		sizes = append(sizes, size)
		if size > most/2 {
			break // doubling might overflow
		}
	}
	return sizes
}
