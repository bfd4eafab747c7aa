package chart

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"image/png"
	"io"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/plot"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/bench/report"
)

func latency(label string, rows ...report.Row) Series {
	return Series{label, report.Report{Title: "Latency", Unit: report.Microseconds, Rows: rows}}
}

var point = report.Row{Size: 4096, Value: 1.5}

func texts(t *testing.T, title string, series ...Series) []string {
	var out bytes.Buffer
	require.NoError(t, Draw(&out, "svg", title, series))
	assert.NotContains(t, out.String(), "NaN")
	var svg struct {
		Texts []string `xml:"g>text"`
	}
	require.NoError(t, xml.Unmarshal(out.Bytes(), &svg))
	return svg.Texts
}

func TestLabelsStayText(t *testing.T) {
	const markup = `</text><b>&amp; $\frac{ 100%s`
	got := texts(t, markup+"!", latency(markup, point), latency("two\nlines\x00\uffff", point))
	assert.Subset(t, got, []string{markup, markup + "!", "two lines  "})
}

func TestEachBenchmarkGetsAPanel(t *testing.T) {
	bandwidth := Series{"a", report.Report{Title: "Bandwidth", Unit: report.MegabytesPerSecond, Rows: []report.Row{{}, point}}}
	series := []Series{latency("a", point), bandwidth, latency("b", point)}
	panels, labels, err := arrange(series)
	require.NoError(t, err)
	assert.Len(t, panels, 2)
	assert.Equal(t, []string{"a", "b"}, labels)

	var out bytes.Buffer
	require.NoError(t, Draw(&out, "png", "", series))
	picture, err := png.Decode(&out)
	require.NoError(t, err)
	assert.Greater(t, picture.Bounds().Dx(), 2*picture.Bounds().Dy())
}

func TestAxesHoldTheDataAndAreLabelled(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) report.Row {
			return report.Row{Size: rapid.IntRange(1, 1e15).Draw(t, "size"), Value: rapid.Float64Range(1e-9, 1e15).Draw(t, "value")}
		}), 1, 3).Draw(t, "rows")
		panels, _, err := arrange([]Series{latency("a", rows...)})
		require.NoError(t, err)
		holds := func(axis plot.Axis, value float64) {
			assert.True(t, axis.Min <= value && value <= axis.Max && axis.Min < axis.Max)
			labelled := 0
			for _, tick := range axis.Tick.Marker.Ticks(axis.Min, axis.Max) {
				if !tick.IsMinor() {
					labelled++
				}
			}
			assert.GreaterOrEqual(t, labelled, 2)
		}
		for _, row := range rows {
			holds(panels[0].X, math.Log2(float64(row.Size)))
			holds(panels[0].Y, math.Log10(row.Value))
		}
	})
}

func TestDrawRefuses(t *testing.T) {
	var crowd []Series
	for i := range mostLabels + 1 {
		crowd = append(crowd, latency(fmt.Sprint(i), point))
	}
	for want, series := range map[string][]Series{
		"no results":     nil,
		"above zero":     {latency("a", report.Row{Value: 1})},
		"no measurement": {latency("a", report.Row{Size: 1, Value: -1})},
		"at most":        crowd,
	} {
		assert.ErrorContains(t, Draw(io.Discard, "svg", "", series), want)
	}
	assert.ErrorContains(t, Draw(io.Discard, "gif", "", crowd[:1]), "svg and png")
}
