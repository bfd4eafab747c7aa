package bench

import (
	"context"
	"math"
	"slices"

	"github.com/gobtl/gobtl/bench/report"
)

// A result is the part of a timing that the members share.
type result struct {
	messages int     // per iteration; 0 from a member that keeps no time
	seconds  float64 // per iteration
	corrupt  bool
}

// summarize combines the members' timings into a row. Times are averaged over
// the members that keep time, and their messages add up to the bandwidth.
func (m measurement) summarize(ctx context.Context, t timing) (report.Row, error) {
	mine := result{t.messages, t.total.Seconds() / float64(t.iterations), t.corrupt}
	results, err := share(ctx, m.group, mine)
	if err != nil {
		return report.Row{}, err
	}
	row := report.Row{Size: m.size, Iterations: t.iterations}
	if m.options.Validate {
		row.Validation = report.Pass
		if slices.ContainsFunc(results, func(r result) bool { return r.corrupt }) {
			row.Validation = report.Fail
		}
	}

	var figures []float64
	for _, r := range results {
		if r.messages > 0 {
			figures = append(figures, m.figure(r.messages, 1, r.seconds))
		}
	}
	row.Min, row.Max = slices.Min(figures), slices.Max(figures)
	row.Value, row.MessageRate = m.combine(results)

	slices.Sort(t.each)
	if m.Unit == report.MegabytesPerSecond {
		slices.Reverse(t.each) // the slowest iteration has the lowest figure
	}
	for _, percent := range m.options.Percentiles {
		mine.seconds = nearestRank(t.each, percent).Seconds()
		if results, err = share(ctx, m.group, mine); err != nil {
			return report.Row{}, err
		}
		value, _ := m.combine(results)
		row.Percentiles = append(row.Percentiles, report.Percentile{Percent: percent, Value: value})
	}
	return row, nil
}

// combine returns the group's figure and, for a bandwidth, its messages per second.
func (m measurement) combine(results []result) (figure, rate float64) {
	timers, messages, seconds := 0, 0, 0.0
	for _, r := range results {
		if r.messages > 0 {
			timers, messages, seconds = timers+1, r.messages, seconds+r.seconds
		}
	}
	seconds /= float64(timers)
	if m.Unit == report.MegabytesPerSecond {
		rate = float64(messages*timers) / seconds
	}
	return m.figure(messages, timers, seconds), rate
}

// figure is the result when each of the timers moves messages in seconds.
func (m measurement) figure(messages, timers int, seconds float64) float64 {
	if m.Unit == report.Microseconds {
		return seconds * 1e6 / float64(messages)
	}
	return float64(m.size) * float64(messages*timers) / 1e6 / seconds
}

// nearestRank returns the first element that percent of the list do not come after.
func nearestRank[T any](sorted []T, percent float64) T {
	rank := int(math.Ceil(percent * float64(len(sorted)) / 100))
	return sorted[max(rank, 1)-1]
}
