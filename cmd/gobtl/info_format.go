package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

const unknown = "unknown"

func formatPorts(ports []portInfo) string {
	var b strings.Builder
	firstWith := make(map[string]string) // a table of settings, and the port that it was printed for
	for _, p := range ports {
		title := portTitle(p.Port)
		if p.host != "" {
			title += " on " + p.host
		}
		fmt.Fprintln(&b, title)
		for _, fact := range p.facts() {
			fmt.Fprintf(&b, "  %-16s%s\n", fact[0], fact[1])
		}
		switch table := formatSettings(p.Settings, false); {
		case !p.identified():
			fmt.Fprintf(&b, "  %-16s%s\n\n", "settings", unknown)
		case firstWith[table] != "":
			fmt.Fprintf(&b, "  %-16sas for %s\n\n", "settings", firstWith[table])
		default:
			firstWith[table] = title
			fmt.Fprintf(&b, "  settings\n%s\n", table)
		}
	}
	return b.String()
}

func portTitle(port verbs.Port) string {
	title := cmp.Or(port.Device, "unnamed adapter")
	if port.Number > 0 && verbs.IsAdapter(port.VendorID) {
		title += fmt.Sprintf(" port %d", port.Number)
	}
	if verbs.IsModel(port.Device) {
		title += " (a model, not an adapter)"
	}
	return title
}

// facts are the labelled lines about a port.
func (p portInfo) facts() [][2]string {
	port := p.Port
	facts := [][2]string{
		{"vendor_id", formatIf(p.hasVendor, "0x%04x", port.VendorID)},
		{"vendor_part_id", formatIf(p.hasPart, "%d", port.PartID)},
		{"entry", formatIf(p.identified(), "%s", formatEntry(p.Settings))},
	}
	if verbs.IsAdapter(port.VendorID) {
		facts = append(facts, [][2]string{
			{"state", cmp.Or(string(port.State), unknown)},
			{"transport", cmp.Or(string(port.Transport), unknown)},
			{"link_layer", cmp.Or(string(port.LinkLayer), unknown)},
			{"active_mtu", formatIf(port.ActiveMTU > 0, "%d", port.ActiveMTU)},
			{"data rate", formatRate(port)},
		}...)
	}
	if port.NUMANode >= 0 && verbs.IsAdapter(port.VendorID) {
		facts = append(facts, [2]string{"NUMA node", fmt.Sprint(port.NUMANode)})
	}
	usable := "yes"
	if p.Unusable != "" {
		usable = "no: " + p.Unusable
	} else if p.doubt != "" {
		usable = unknown + ": " + p.doubt
	}
	return append(facts, [2]string{"usable", usable})
}

func formatIf[T any](known bool, format string, value T) string {
	if !known {
		return unknown
	}
	return fmt.Sprintf(format, value)
}

func formatRate(port verbs.Port) string {
	rate := math.Round(port.DataRate()*10) / 10
	switch {
	case rate == 0:
		return unknown
	case port.LinkLayer == verbs.Ethernet: // where InfiniBand's names for speeds do not apply
		return fmt.Sprintf("%g Gb/s", rate)
	}
	return fmt.Sprintf("%g Gb/s (%s %s)", rate, port.Width.Name(), port.Speed.Name())
}

// MarshalJSON writes null for whatever is unknown.
func (p portInfo) MarshalJSON() ([]byte, error) {
	port := p.Port
	reason := cmp.Or(p.Unusable, p.doubt)
	return json.Marshal(struct {
		Host      string           `json:"host,omitempty"`
		Device    *string          `json:"device"`
		Port      *int             `json:"port"`
		Model     bool             `json:"model,omitempty"`
		VendorID  *uint32          `json:"vendor_id"`
		PartID    *uint32          `json:"vendor_part_id"`
		Matched   bool             `json:"matched"`
		Entry     *string          `json:"entry"`
		State     *verbs.PortState `json:"state"`
		Transport *verbs.Transport `json:"transport"`
		LinkLayer *verbs.LinkLayer `json:"link_layer"`
		ActiveMTU *int             `json:"active_mtu"`
		DataRate  *float64         `json:"data_rate_gbps"`
		Usable    bool             `json:"usable"`
		Reason    string           `json:"reason"`
		Settings  *params.Values   `json:"settings"`
	}{
		Host:      p.host,
		Device:    nullIfZero(port.Device),
		Port:      nullIfZero(port.Number),
		Model:     verbs.IsModel(port.Device),
		VendorID:  nullUnless(p.hasVendor, port.VendorID),
		PartID:    nullUnless(p.hasPart, port.PartID),
		Matched:   p.identified() && p.Settings.Matched,
		Entry:     nullUnless(p.identified() && p.Settings.Matched, p.Settings.Entry),
		State:     nullIfZero(port.State),
		Transport: nullIfZero(port.Transport),
		LinkLayer: nullIfZero(port.LinkLayer),
		ActiveMTU: nullIfZero(port.ActiveMTU),
		DataRate:  nullIfZero(math.Round(port.DataRate()*100) / 100),
		Usable:    reason == "",
		Reason:    reason,
		Settings:  nullUnless(p.identified(), p.Settings.Values()),
	})
}

func nullUnless[T any](known bool, value T) *T {
	if !known {
		return nil
	}
	return &value
}

func nullIfZero[T comparable](value T) *T {
	var zero T
	return nullUnless(value != zero, value)
}
