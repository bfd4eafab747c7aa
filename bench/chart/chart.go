// Package chart draws benchmark results against message size, on logarithmic axes.
package chart

import (
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"
	"strings"
	"unicode"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/gobtl/gobtl/bench/report"
)

// Formats are the kinds of picture that Draw makes.
var Formats = []string{"svg", "png"}

// A Series is one line of a chart. Lines with the same label look the same in every panel.
type Series struct {
	Label string
	report.Report
}

const (
	panelWidth, panelHeight = 400, 290 // points
	margin                  = 12
	mostColumns             = 3
	mostPanels              = 12
	mostLabels              = 24
	longestText             = 48 // characters
)

// Draw writes a picture with a panel for each benchmark among the series, under an optional title.
func Draw(out io.Writer, format, title string, series []Series) error {
	if !slices.Contains(Formats, format) {
		return fmt.Errorf("cannot draw %q: the formats are %s", format, strings.Join(Formats, " and "))
	}
	panels, labels, err := arrange(series)
	if err != nil {
		return err
	}
	rows := (len(panels) + mostColumns - 1) / mostColumns
	tiles := draw.Tiles{
		Rows: rows, Cols: (len(panels) + rows - 1) / rows,
		PadTop: margin, PadBottom: margin, PadLeft: margin, PadRight: margin, PadX: 2 * margin, PadY: 2 * margin,
	}
	if title != "" {
		tiles.PadTop += 2 * margin
	}
	width := vg.Length(tiles.Cols * panelWidth)
	key := newKey(labels, width-2*margin)
	tiles.PadBottom += key.height()
	height := vg.Length(rows*panelHeight) + tiles.PadTop + tiles.PadBottom
	picture, err := draw.NewFormattedCanvas(width, height, format)
	if err != nil {
		return err
	}
	canvas := draw.New(picture)
	canvas.SetColor(color.White) // an SVG is otherwise transparent, and lost on a dark page
	canvas.Fill(canvas.Path())
	heading := plot.New().Title.TextStyle
	heading.Font = typeface(14)
	canvas.FillText(heading, vg.Point{X: width / 2, Y: height - margin}, printable(title, longestText*tiles.Cols))
	for i, p := range panels {
		p.Draw(tiles.At(canvas, i%tiles.Cols, i/tiles.Cols))
	}
	key.draw(canvas)
	_, err = picture.WriteTo(out)
	return err
}

// arrange sorts the series into panels, and lists their labels, both in order of first appearance.
func arrange(series []Series) (panels []*plot.Plot, labels []string, err error) {
	if len(series) == 0 {
		return nil, nil, errors.New("no results to draw")
	}
	type benchmark struct {
		title string
		unit  report.Unit
	}
	panelOf := map[benchmark]*plot.Plot{}
	for _, s := range series {
		key := benchmark{s.Title, s.Unit}
		if panelOf[key] == nil {
			panelOf[key] = newPanel(s.Title, s.Unit)
			panels = append(panels, panelOf[key])
		}
		if !slices.Contains(labels, s.Label) {
			labels = append(labels, s.Label)
		}
		if len(panels) > mostPanels || len(labels) > mostLabels {
			return nil, nil, fmt.Errorf("one picture holds at most %d benchmarks and %d labels: draw fewer files", mostPanels, mostLabels)
		}
		if err := addLine(panelOf[key], s, slices.Index(labels, s.Label)); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", s.Label, err)
		}
	}
	for _, p := range panels {
		fitSizes(&p.X)
		fitFigures(&p.Y)
	}
	return panels, labels, nil
}

func typeface(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newPanel(title string, unit report.Unit) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = printable(title, longestText), typeface(12), margin/2
	p.X.Label.Text, p.Y.Label.Text = "Message size (bytes)", "Microseconds (lower is better)"
	if unit == report.MegabytesPerSecond {
		p.Y.Label.Text = "MB/s (higher is better)"
	}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Label.Padding = typeface(10), typeface(9), margin/3
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

// addLine plots logarithms on linear axes. The library's own logarithmic scale
// misjudges where an axis's label lies, and shrinks the panel to make room.
func addLine(p *plot.Plot, s Series, style int) error {
	const smallest, largest = 1e-9, 1e15
	var points plotter.XYs
	for _, row := range s.Rows {
		if row.Size == 0 || row.Value == 0 {
			continue // a logarithmic axis has no place for it
		}
		if row.Size < 0 || row.Size > largest || !(row.Value >= smallest && row.Value <= largest) {
			return fmt.Errorf("%g %s at %d bytes is no measurement", row.Value, s.Unit, row.Size)
		}
		points = append(points, plotter.XY{X: math.Log2(float64(row.Size)), Y: math.Log10(row.Value)})
	}
	if len(points) == 0 {
		return errors.New("no size and figure above zero, which logarithmic axes need")
	}
	slices.SortStableFunc(points, func(a, b plotter.XY) int { return cmp.Compare(a.X, b.X) })
	p.Add(styled(points, style))
	return nil
}

// printable makes a user's text one line that XML can hold, of at most limit characters.
func printable(text string, limit int) string {
	runes := []rune(text)
	for i, r := range runes {
		if !unicode.IsGraphic(r) {
			runes[i] = ' '
		}
	}
	if len(runes) > limit {
		runes = slices.Concat(runes[:limit/2], []rune("…"), runes[len(runes)-limit/2+1:])
	}
	return string(runes)
}
