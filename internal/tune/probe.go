package tune

import (
	"context"
	"fmt"
	"time"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/btl"
)

// A probe is one thing that settings can make faster or slower.
type probe struct {
	size   int
	stream bool // bandwidth, not latency
}

// probes has a size between any two of the inline sizes, eager limits and fragment sizes that are tried.
var probes = func() (all []probe) {
	for _, size := range []int{8, 192, 2 << 10, 8 << 10, 24 << 10, 96 << 10, 2 << 20} {
		all = append(all, probe{size, false}, probe{size, true})
	}
	return all
}()

func (p probe) String() string {
	kind := "latency"
	if p.stream {
		kind = "bandwidth"
	}
	switch {
	case p.size >= 1<<20:
		return fmt.Sprintf("%d MiB %s", p.size>>20, kind)
	case p.size >= 1<<10:
		return fmt.Sprintf("%d KiB %s", p.size>>10, kind)
	}
	return fmt.Sprintf("%d B %s", p.size, kind)
}

// seconds runs a probe, and returns how long one iteration took.
func (p probe) seconds(ctx context.Context, comm *btl.Comm, iterations int) (float64, error) {
	const inFlight, widest, micro = 4 << 20, 64, 1e-6
	group, err := bench.NewGroup(comm)
	if err != nil {
		return 0, err
	}
	o := bench.Options{Iterations: iterations, Warmup: new(1 + iterations/8)}
	if !p.stream {
		row, err := bench.Latency.Measure(ctx, group, p.size, o)
		return 2 * row.Value * micro, err
	}
	o.Window = min(inFlight/p.size, widest)
	row, err := bench.Bandwidth.Measure(ctx, group, p.size, o)
	return float64(o.Window*p.size) / row.Value * micro, err
}

// warmUp sends enough small messages to touch every page of the largest ring, in both directions.
func warmUp(ctx context.Context, comm *btl.Comm) error {
	const size, window, ring = 4000, 64, 4 << 20
	group, err := bench.NewGroup(comm)
	if err == nil {
		_, err = bench.BiBandwidth.Measure(ctx, group, size, bench.Options{Window: window, Iterations: ring/(size*window) + 1, Warmup: new(0)})
	}
	return err
}

// iterationsFor returns how many iterations of so many seconds fill a run.
func iterationsFor(run time.Duration, seconds float64) int {
	return max(int(run.Seconds()/seconds), 1)
}
