package report

import (
	"fmt"
	"strconv"
)

// Columns chooses among the optional columns of a table. Validation and
// percentiles are shown whenever the rows have them.
type Columns struct {
	Pairs       bool // OSU's heading for many pairs
	MessageRate bool
	Spread      bool // minimum, maximum and iterations
}

// A cell is one entry of a table, with the head of its column.
type cell struct {
	head, text string
	width      int
}

const (
	sizeWidth       = 10
	figureWidth     = 18
	iterationsWidth = 12
)

func figure(head string, value float64, decimals int) cell {
	return cell{head, strconv.FormatFloat(value, 'f', decimals, 64), figureWidth}
}

// cells lays out what follows the size in a row, in OSU's order and words.
func (c Columns) cells(unit Unit, row Row, decimals int) []cell {
	head, tail := "Avg Latency(us)", "Lat(us)"
	if unit == MegabytesPerSecond {
		head, tail = "Bandwidth (MB/s)", "BW(MB/s)"
	}
	if c.Pairs {
		head = "MB/s"
	}
	cells := []cell{figure(head, row.Value, decimals)}
	if c.MessageRate {
		cells = append(cells, figure("Messages/s", row.MessageRate, decimals))
	}
	if c.Spread {
		cells = append(cells,
			figure("Min Latency(us)", row.Min, decimals),
			figure("Max Latency(us)", row.Max, decimals),
			cell{"Iterations", strconv.Itoa(row.Iterations), iterationsWidth})
	}
	if row.Validation != "" {
		cells = append(cells, cell{"Validation", string(row.Validation), figureWidth})
	}
	for _, p := range row.Percentiles {
		cells = append(cells, figure(fmt.Sprintf("P%g Tail %s", p.Percent, tail), p.Value, decimals))
	}
	return cells
}
