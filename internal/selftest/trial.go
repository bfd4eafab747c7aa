package selftest

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/pairjob"
	"github.com/gobtl/gobtl/verbs"
)

const (
	latencySize     = 8
	bandwidthSize   = 1 << 20
	bandwidthWindow = 8
)

// verifiedSizes take the inline, eager and rendezvous paths, and end off any alignment.
var verifiedSizes = []int{1, 61, 1021, 8191, 100_003, 1<<20 + 7}

// Figures are what was measured between two ports. They are zero if that failed.
type Figures struct {
	Latency   float64 `json:"latency_us,omitempty"`
	Bandwidth float64 `json:"bandwidth_mb_s,omitempty"` // of the slower direction
	Failure   string  `json:"failure,omitempty"`
}

// A task is one end of a trial.
type task struct {
	End  pairjob.End
	Port verbs.Port
}

func (t task) run(ctx context.Context, c *pairjob.Control, o Options) (f Figures) {
	err := c.Run(ctx, t.End, o.Timeout, func(ctx context.Context, comm *btl.Comm) (err error) {
		if err = pairjob.Connect(ctx, comm, t.Port.String()); err == nil {
			f, err = measure(ctx, comm, o.Time)
		}
		return err
	}, c.Only(pairjob.Name(t.Port)))
	if err != nil {
		return Figures{Failure: err.Error()}
	}
	f.Failure = o.shortfall(f)
	return f
}

func measure(ctx context.Context, comm *btl.Comm, each time.Duration) (Figures, error) {
	forth, err := bench.NewGroup(comm, 0, 1)
	if err != nil {
		return Figures{}, err
	}
	back, err := bench.NewGroup(comm, 1, 0)
	if err != nil {
		return Figures{}, err
	}
	for _, size := range verifiedSizes {
		row, err := bench.BiBandwidth.Measure(ctx, forth, size, bench.Options{Validate: true, Window: 4, Iterations: 2, Warmup: new(0)})
		if err != nil {
			return Figures{}, err
		}
		if row.Validation != report.Pass {
			return Figures{}, fmt.Errorf("wrong data arrived in messages of %d bytes", size)
		}
	}
	row, err := bench.Latency.Measure(ctx, forth, latencySize, bench.Options{Time: each})
	if err != nil {
		return Figures{}, err
	}
	f := Figures{Latency: row.Value, Bandwidth: math.Inf(1)}
	for _, group := range []bench.Group{forth, back} {
		row, err := bench.Bandwidth.Measure(ctx, group, bandwidthSize, bench.Options{Time: each, Window: bandwidthWindow})
		if err != nil {
			return Figures{}, err
		}
		f.Bandwidth = min(f.Bandwidth, row.Value)
	}
	return f, nil
}

// shortfall says which of the user's limits the figures miss, if any.
func (o Options) shortfall(f Figures) string {
	switch most := float64(o.MaxLatency) / float64(time.Microsecond); {
	case f.Bandwidth < o.MinBandwidth:
		return fmt.Sprintf("%.1f MB/s is below the minimum of %g", f.Bandwidth, o.MinBandwidth)
	case most > 0 && f.Latency > most:
		return fmt.Sprintf("%.2f us is above the maximum of %g", f.Latency, most)
	}
	return ""
}
