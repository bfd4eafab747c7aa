package devinfo

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/gobtl/gobtl/verbs"
)

// A scope says where in the output a field stands.
type scope int

const (
	opensAdapter scope = iota
	inAdapter
	opensPort
	inPort
)

// A field is one "name: value" line that matters here.
type field struct {
	scope scope
	shape *regexp.Regexp // a value of any other shape is prose, or damaged
	store func(p *Port, match []string)
}

func newField(scope scope, shape string, store func(*Port, []string)) *field {
	return &field{scope, regexp.MustCompile(`(?i)^(?:` + shape + `)`), store}
}

const (
	// end lets a remark or closing markup follow a bare value, but not words.
	end = `(?:\s*$|\s*[<#*"'{` + "`" + `]|\s+[(←-])`

	id  = `(0x[0-9a-f]{1,8}|[1-9]\d{0,8}|0)` + end
	mtu = `(256|512|1024|2048|4096)\b`
)

var fields = map[string]*field{
	"hca_id": newField(opensAdapter, `(\w[\w.-]*)`+end, func(p *Port, m []string) { p.Device = m[1] }),
	"transport": newField(inAdapter, `(infiniband|iwarp|usnic|unspecified|invalid transport)\b`, func(p *Port, m []string) {
		p.Transport = spelled(m[1], verbs.TransportOther, verbs.TransportIB, verbs.TransportIWARP)
	}),
	"vendor_id":      newField(inAdapter, id, func(p *Port, m []string) { p.VendorID, p.HasVendor = number(m[1]), true }),
	"vendor_part_id": newField(inAdapter, id, func(p *Port, m []string) { p.PartID, p.HasPart = number(m[1]), true }),

	"port": newField(opensPort, `([1-9]\d{0,2})`+end, func(p *Port, m []string) { p.Number = int(number(m[1])) }),
	"state": newField(inPort, `(?:port_)?(nop|down|init|armed|active_defer|active)\b`, func(p *Port, m []string) {
		p.State = verbs.PortState(strings.ToLower(m[1]))
	}),
	"max_mtu":    newField(inPort, mtu, func(p *Port, m []string) { p.MaxMTU = int(number(m[1])) }),
	"active_mtu": newField(inPort, mtu, func(p *Port, m []string) { p.ActiveMTU = int(number(m[1])) }),
	"link_layer": newField(inPort, `(infiniband|ib|ethernet|unspecified)\b`, func(p *Port, m []string) {
		p.LinkLayer = spelled(m[1], verbs.InfiniBand, verbs.Ethernet, "Unspecified")
	}),
	// Only the code in parentheses tells QDR from FDR10: both print "10.0 Gbps".
	"active_width": newField(inPort, `[^()]*\((1|2|4|8|16)\)`, func(p *Port, m []string) { p.Width = verbs.WidthCode(number(m[1])) }),
	"active_speed": newField(inPort, `[^()]*\(([1-9]\d{0,4})\)`, func(p *Port, m []string) { p.Speed = verbs.SpeedCode(number(m[1])) }),
}

// number reads digits that a field's shape has already checked.
func number(text string) uint32 {
	n, _ := strconv.ParseUint(text, 0, 32)
	return uint32(n)
}

// spelled returns the name that text spells in any letter case, or else otherwise.
func spelled[T ~string](text string, otherwise T, names ...T) T {
	for _, name := range names {
		if strings.EqualFold(text, string(name)) {
			return name
		}
	}
	return otherwise
}
