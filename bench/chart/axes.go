package chart

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// fitSizes widens an axis of base-2 logarithms to whole ones, labelled as 64, 4K or 1M.
func fitSizes(axis *plot.Axis) {
	const mostLabels = 12
	first, last := int(math.Floor(axis.Min)), int(math.Ceil(axis.Max))
	if first == last {
		first, last = max(first-1, 0), last+1
	}
	axis.Min, axis.Max = float64(first), float64(last)
	var ticks plot.ConstantTicks
	for power, step := first, (last-first)/mostLabels+1; power <= last; power++ {
		tick := plot.Tick{Value: float64(power)}
		if power%step == 0 {
			tick.Label = strconv.Itoa(1<<(power%10)) + []string{"", "K", "M", "G", "T", "P"}[power/10]
		}
		ticks = append(ticks, tick)
	}
	axis.Tick.Marker = ticks
}

// fitFigures widens an axis of base-10 logarithms to the nearest 1, 2 or 5 times
// a power of ten. It labels the powers, and on a short axis the 2s and 5s too.
func fitFigures(axis *plot.Axis) {
	const headroom, shortSpan = 0.02, 2 // in powers of ten
	low, high := axis.Min-headroom, axis.Max+headroom
	var ticks plot.ConstantTicks
	for power := int(math.Floor(low)) - 1; ; power++ {
		for digit := 1; digit <= 9; digit++ {
			figure := float64(digit) * math.Pow10(power)
			tick := plot.Tick{Value: math.Log10(figure)}
			round := digit == 1 || digit == 2 || digit == 5
			if digit == 1 || round && high-low < shortSpan {
				tick.Label = strconv.FormatFloat(figure, 'f', max(-power, 0), 64)
			}
			if round && tick.Value <= low {
				ticks = ticks[:0]
			}
			ticks = append(ticks, tick)
			if round && tick.Value >= high {
				axis.Min, axis.Max, axis.Tick.Marker = ticks[0].Value, tick.Value, ticks
				return
			}
		}
	}
}
