package params

import (
	"fmt"
	"math/bits"
	"path"
	"slices"
	"strings"

	"github.com/gobtl/gobtl/verbs"
)

// An entry is one section of a file: conditions on a port, and what it sets.
type entry struct {
	place
	vendors, parts idSet
	linkLayer      verbs.LinkLayer // empty for any
	devices        []string        // patterns; empty for any
	assignments    []assignment
}

// An assignment is a checked value for one key.
type assignment struct {
	key  string
	set  setter
	line int
}

func (e *entry) origin() string { return fmt.Sprintf("%s [%s]", e.file, e.section) }

func (e *entry) assignment(key string) (assignment, bool) {
	i := slices.IndexFunc(e.assignments, func(a assignment) bool { return a.key == key })
	if i < 0 {
		return assignment{}, false
	}
	return e.assignments[i], true
}

// isDefault reports whether the entry is for vendor 0 and part 0, which is how
// Open MPI spells its defaults. Some drivers really report those ids, so with
// a further condition it is an ordinary entry.
func (e *entry) isDefault() bool {
	return e.vendors.lists(0) && e.parts.lists(0) && e.linkLayer == "" && len(e.devices) == 0
}

// matches reports whether the entry applies to a port, other than as a default.
// A condition on something that is unknown about the port does not hold.
func (e *entry) matches(port verbs.Port) bool {
	if port.VendorID == 0 && port.PartID == 0 && e.isDefault() {
		return false
	}
	return e.vendors.hasVendor(port.VendorID) && e.parts.hasPart(port.PartID) &&
		(e.linkLayer == "" || e.linkLayer == port.LinkLayer) &&
		(len(e.devices) == 0 || e.names(port.Device) || e.names(fmt.Sprintf("%s:%d", port.Device, port.Number)))
}

// names reports whether one of the entry's patterns matches name.
func (e *entry) names(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(e.devices, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // parseDevicePatterns has checked it
		return matched
	})
}

// conditions has a bit for each thing that the entry requires of a port.
func (e *entry) conditions() (set uint) {
	for i, required := range []bool{!e.vendors.all, !e.parts.all, e.linkLayer != "", len(e.devices) > 0} {
		if required {
			set |= 1 << i
		}
	}
	return set
}

// specificity orders the entries of a file: by their number of conditions, and
// then a device's exact name over a pattern.
func (e *entry) specificity() int {
	rank := 2 * bits.OnesCount(e.conditions())
	isPattern := func(name string) bool { return strings.ContainsAny(name, "*?[") }
	if len(e.devices) > 0 && !slices.ContainsFunc(e.devices, isPattern) {
		rank++
	}
	return rank
}

// ParseLinkLayer reads InfiniBand or Ethernet, also as IB, RoCE or Eth, in any letter case.
func ParseLinkLayer(text string) (verbs.LinkLayer, error) {
	switch strings.ToLower(text) {
	case "infiniband", "ib":
		return verbs.InfiniBand, nil
	case "ethernet", "eth", "roce":
		return verbs.Ethernet, nil
	}
	return "", fmt.Errorf("%w; use %s or %s", errInvalid, verbs.InfiniBand, verbs.Ethernet)
}

func parseDevicePatterns(text string) ([]string, error) {
	const valid = "use names or patterns, such as mlx5_0, mlx4_0:2 or mlx5_*"
	patterns := splitList(strings.ToLower(text))
	if len(patterns) == 0 {
		return nil, fmt.Errorf("no device is named; %s", valid)
	}
	for _, pattern := range patterns {
		if _, err := path.Match(pattern, ""); err != nil || len(pattern) > 128 || pattern[0] == '^' || strings.Contains(pattern, ";") {
			return nil, fmt.Errorf("%.40q is %w; %s", pattern, errInvalid, valid)
		}
	}
	if slices.Contains(patterns, "*") {
		return nil, nil
	}
	return patterns, nil
}
