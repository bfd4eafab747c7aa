package verbs

// A signalling is one generation of link, with its rates in Gb/s per lane.
type signalling struct {
	name     string
	data     float64 // on InfiniBand, after line coding
	ethernet float64 // what a driver means by the code on Ethernet
}

var signallings = map[SpeedCode]signalling{
	1:   {"SDR", 2.5 * 8 / 10, 2.5},
	2:   {"DDR", 5.0 * 8 / 10, 5},
	4:   {"QDR", 10.0 * 8 / 10, 10},
	8:   {"FDR10", 10.3125 * 64 / 66, 10},
	16:  {"FDR", 14.0625 * 64 / 66, 14},
	32:  {"EDR", 25.78125 * 64 / 66, 25},
	64:  {"HDR", 50, 50},
	128: {"NDR", 100, 100},
	256: {"XDR", 200, 200},
}

var widths = map[WidthCode]struct {
	name  string
	lanes int
}{1: {"1X", 1}, 16: {"2X", 2}, 2: {"4X", 4}, 4: {"8X", 8}, 8: {"12X", 12}}

// Lanes is the number of lanes, or 0 if the code is unknown.
func (w WidthCode) Lanes() int { return widths[w].lanes }

// Name is "1X" to "12X", or empty if the code is unknown.
func (w WidthCode) Name() string { return widths[w].name }

// Name is "SDR" to "XDR", or empty if the code is unknown.
func (s SpeedCode) Name() string { return signallings[s].name }

// DataRate is the link's rate in Gb/s after line coding, or 0 if it is unknown.
// An Ethernet driver picks the width and speed whose product is the link's
// rate, so nothing is taken off there.
func (p Port) DataRate() float64 {
	lane := signallings[p.Speed].data
	if p.LinkLayer == Ethernet {
		lane = signallings[p.Speed].ethernet
	}
	return float64(p.Width.Lanes()) * lane
}
