package chart

import (
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// The colours are Okabe and Ito's, which colour-blind readers can tell apart.
// There are fewer shapes, so that each label gets its own combination.
var (
	colours = []color.NRGBA{
		{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
		{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
	}
	shapes = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.CrossGlyph{}, draw.RingGlyph{}}
)

// styled returns the line and marks through points for the label with this index.
func styled(points plotter.XYs, label int) (*plotter.Line, *plotter.Scatter) {
	colour := colours[label%len(colours)]
	return &plotter.Line{XYs: points, Color: colour, Width: 1.5},
		&plotter.Scatter{XYs: points, Color: colour, Radius: 2.5, Shape: shapes[label%len(shapes)]}
}

const keyRowHeight = 16

// A key names the lines. It lies below the panels, where it can hide no data.
type key struct {
	rows   [][]plot.Legend // an entry each, with XOffs from the start of its row
	widths []vg.Length     // of the rows
}

func newKey(labels []string, width vg.Length) key {
	var k key
	for i, label := range labels {
		entry := plot.NewLegend()
		entry.Left, entry.TextStyle.Font = true, typeface(10)
		line, marks := styled(nil, i)
		label = printable(label, longestText)
		entry.Add(label, line, marks)
		needs := entry.ThumbnailWidth + entry.TextStyle.Width(label) + 2*margin
		if i == 0 || k.widths[len(k.rows)-1]+needs > width {
			k.rows, k.widths = append(k.rows, nil), append(k.widths, 0)
		}
		last := len(k.rows) - 1
		entry.XOffs = k.widths[last] + margin
		k.rows[last] = append(k.rows[last], entry)
		k.widths[last] += needs
	}
	return k
}

func (k key) height() vg.Length { return vg.Length(len(k.rows)*keyRowHeight + margin/2) }

func (k key) draw(canvas draw.Canvas) {
	for i, row := range k.rows {
		for _, entry := range row {
			entry.XOffs += (canvas.Size().X - k.widths[i]) / 2
			entry.YOffs = vg.Length((len(k.rows)-1-i)*keyRowHeight + margin/2)
			entry.Draw(canvas)
		}
	}
}
