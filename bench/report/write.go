package report

import (
	"cmp"
	"encoding/csv"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Format is a way to write a report.
type Format int

// The formats. Text is OSU's layout.
const (
	Text Format = iota
	CSV
	JSON
)

// A Writer writes one report, row by row where the format allows.
type Writer struct {
	out     io.Writer
	format  Format
	columns Columns
	report  Report
}

// NewWriter returns a writer for the report that heading describes.
func NewWriter(out io.Writer, format Format, columns Columns, heading Report) *Writer {
	heading.Rows = nil
	return &Writer{out, format, columns, heading}
}

// Add appends a row, after the heading if it is the first.
func (w *Writer) Add(row Row) error {
	first := len(w.report.Rows) == 0
	w.report.Rows = append(w.report.Rows, row)
	switch w.format {
	case Text:
		return w.writeText(row, first)
	case CSV:
		return w.writeCSV(row, first)
	}
	return nil
}

// Close finishes the report. It does not close the underlying writer.
func (w *Writer) Close() error {
	if w.format != JSON {
		return nil
	}
	// Invalid UTF-8 can come only from a site's name for an entry.
	text, err := json.Marshal(document{Version, w.report}, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = w.out.Write(append(text, '\n'))
	return err
}

func (w *Writer) writeCSV(row Row, first bool) error {
	heads, texts := []string{"size"}, []string{strconv.Itoa(row.Size)}
	for _, c := range w.columns.cells(w.report.Unit, row, 3) {
		heads, texts = append(heads, c.head), append(texts, c.text)
	}
	records := [][]string{texts}
	if first {
		heads[1] = fmt.Sprintf("%s (%s)", w.report.Title, w.report.Unit)
		records = [][]string{heads, texts}
	}
	return csv.NewWriter(w.out).WriteAll(records)
}

func (w *Writer) writeText(row Row, first bool) error {
	cells := w.columns.cells(w.report.Unit, row, 2)
	if w.report.Unit == MegabytesPerSecond && w.report.Route.DataRate > 0 {
		cells = append(cells, figure("Link Rate(%)", row.LinkPercent, 1))
	}
	heads, texts := fmt.Sprintf("%-*s", sizeWidth, "# Size"), fmt.Sprintf("%-*d", sizeWidth, row.Size)
	for _, c := range cells {
		width := max(c.width-1, len(c.head)) // with a space of its own, so that columns never touch
		heads += fmt.Sprintf(" %*s", width, c.head)
		texts += fmt.Sprintf(" %*s", width, c.text)
	}
	if first {
		texts = w.heading() + heads + "\n" + texts
	}
	_, err := fmt.Fprintln(w.out, texts)
	return err
}

func (w *Writer) heading() string {
	var text strings.Builder
	r := w.report
	if w.columns.Pairs {
		fmt.Fprintf(&text, "# gobtl %s Test\n# [ pairs: %d ] [ window size: %d ]\n", r.Title, r.Ranks/2, r.Window)
	} else {
		fmt.Fprintf(&text, "\n# gobtl %s Test\n", r.Title)
	}
	if r.Route != (Route{}) {
		text.WriteString(r.Route.heading())
	}
	if r.Method != "" {
		fmt.Fprintf(&text, "# Method: %s\n", r.Method)
	}
	return text.String()
}

func (r Route) heading() string {
	device := r.Device
	if r.PeerDevice != r.Device {
		device += " to " + r.PeerDevice
	}
	if r.Model {
		device += " (a model: these are not an adapter's figures)"
	}
	if r.DataRate > 0 {
		device += fmt.Sprintf(", %.4g Gb/s", r.DataRate)
	}
	eagerRDMA := 0
	if r.EagerRDMA {
		eagerRDMA = 1
	}
	return fmt.Sprintf("# Hosts: %s to %s\n# Device: %s\n# Entry: %s\n# Settings: mtu=%d use_eager_rdma=%d max_inline_data=%d eager_limit=%d\n",
		r.Host, r.PeerHost, device, cmp.Or(r.Entry, "none"), r.MTU, eagerRDMA, r.MaxInlineData, r.EagerLimit)
}
