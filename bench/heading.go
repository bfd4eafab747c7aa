package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/gobtl/gobtl/bench/report"
)

// Heading returns b's report with no rows yet. It describes the route from
// this rank to its partner, connecting the two if need be.
func (b Benchmark) Heading(ctx context.Context, g Group, o Options) (report.Report, error) {
	route, err := g.Comm.Route(ctx, g.Partner())
	if err != nil {
		return report.Report{}, err
	}
	heading := report.Report{Title: b.Title, Unit: b.Unit, Ranks: g.Size(), Method: b.method(o), Route: report.Route{
		Host: route.Host, PeerHost: route.PeerHost, Device: route.Device, PeerDevice: route.PeerDevice,
		Entry: route.Entry, Model: route.Model, DataRate: route.DataRate,
		MTU: route.MTU, MaxInlineData: route.MaxInlineData, EagerLimit: route.EagerLimit, EagerRDMA: route.EagerRDMA,
	}}
	if b.Window > 0 {
		heading.Window = b.window(o)
	}
	return heading, nil
}

// LinkPercent is the share of a route's data rate that one of b's figures
// reaches, or 0 if it is no bandwidth or the route has no rate.
func (b Benchmark) LinkPercent(figure float64, route report.Route) float64 {
	if b.Unit != report.MegabytesPerSecond || route.DataRate == 0 {
		return 0
	}
	capacity := route.DataRate * 1000 / 8
	if b.BothWays {
		capacity *= 2
	}
	return 100 * figure / capacity
}

// method names the options that make figures differ from those of a default run.
func (b Benchmark) method(o Options) string {
	var notes []string
	note := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	note(o.Time > 0, fmt.Sprintf("%v per size", o.Time))
	note(b.Window > 0 && b.window(o) != b.Window, fmt.Sprintf("window of %d", o.Window))
	note(b.Window > 0 && o.separateBuffers(), "a buffer per message")
	note(o.Alloc, "buffers from Comm.Alloc")
	note(o.Touch, "data written and read")
	note(o.Validate, "data validated")
	return strings.Join(notes, ", ")
}
