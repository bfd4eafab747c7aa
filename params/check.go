package params

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gobtl/gobtl/verbs"
)

// Check reports every problem in a site's files, which it takes to be read in
// this order after the built-in database. It ignores the environment.
func Check(paths ...string) []Problem {
	const problemsShown = 1000
	r := newReport(problemsShown)
	var entries []*entry
	for _, path := range paths {
		text, err := readFile(path)
		if err != nil {
			r.addf(Error, place{file: path}, "%v", err)
			continue
		}
		before := len(r.problems)
		found := parseFile(path, text, builtIn(), r)
		if len(found) == 0 && len(r.problems) == before {
			r.addf(Note, place{file: path}, "the file has no entries")
		}
		entries = append(entries, found...)
	}
	noteOverriddenDefaults(r, entries)
	noteUnreportedVendor(r, entries)
	noteShadows(r, entries)

	// The remarks on problems left out have no file, and go last.
	order := slices.Concat(paths, []string{""})
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		return cmp.Or(slices.Index(order, a.Source)-slices.Index(order, b.Source), a.Line-b.Line)
	})
	return r.problems
}

// text is the assignment's value in its usual spelling.
func (a assignment) text() string {
	var s Settings
	a.set(&s)
	key, _ := findKey(a.key)
	return key.read(&s).Text
}

// contradicts reports whether the entry gives a's key another value.
func (e *entry) contradicts(a assignment) bool {
	own, ok := e.assignment(a.key)
	return ok && own.text() != a.text()
}

// noteOverriddenDefaults notes the values in [default] that known devices will not get.
func noteOverriddenDefaults(r *report, entries []*entry) {
	setForAll := make(map[string]bool)
	for _, e := range entries {
		for _, a := range e.assignments {
			setForAll[a.key] = setForAll[a.key] || e.conditions() == 0
		}
	}
	for _, e := range entries {
		for _, a := range e.assignments {
			if !e.isDefault() || setForAll[a.key] || r.full(Note) {
				continue
			}
			var adapters, others []string
			for _, known := range builtIn() {
				switch {
				case known.isDefault() || !known.contradicts(a):
				case slices.ContainsFunc(known.vendors.ids, verbs.IsAdapter):
					adapters = append(adapters, known.section)
				default:
					others = append(others, fmt.Sprintf("[%s] (%s = %#x)", known.section, vendorKey, known.vendors.ids[0]))
				}
			}
			switch {
			case len(adapters) > 0:
				r.addf(Note, e.atLine(a.line), "%s = %s is overridden by %d of the built-in entries, such as [%s]; to set it for every adapter, put it in a section with %s = *",
					a.key, a.text(), len(adapters), adapters[0], vendorKey)
			case len(others) > 0:
				r.addf(Note, e.atLine(a.line), "%s = %s holds for adapters, but is overridden by the built-in %s; to set it there too, add a section with that id",
					a.key, a.text(), strings.Join(others, " and "))
			}
		}
	}
}

// noteUnreportedVendor notes entries that have Mellanox's id only as lspci prints it.
func noteUnreportedVendor(r *report, entries []*entry) {
	const pci, oui = 0x15b3, 0x02c9
	for _, e := range entries {
		if e.vendors.lists(pci) && !e.vendors.hasVendor(oui) {
			r.addf(Note, e.place, "%s has 0x%04x, but these adapters usually report 0x%04x; list both", vendorKey, pci, oui)
		}
	}
}

// noteShadows notes the values that another entry overrides, unless that entry
// refines the first in the same file, which is what specific entries are for.
func noteShadows(r *report, entries []*entry) {
	// Every pair is compared, so the work has a bound: about a thousand entries.
	budget := 5_000_000
	for i, loser := range entries {
		for _, winner := range entries[i+1:] {
			budget -= comparisonCost(loser, winner)
			if budget < 0 || r.full(Note) {
				r.addf(Note, loser.place, "there are too many entries to compare them all, so some that shadow others may go unnoted")
				return
			}
			if !overlap(loser, winner) || refines(winner, loser) {
				continue
			}
			for _, a := range loser.assignments {
				budget -= 20
				if winner.contradicts(a) {
					own, _ := winner.assignment(a.key)
					r.addf(Note, loser.atLine(a.line), "%s = %s is shadowed by %s = %s in [%s] (%s:%d) wherever both apply",
						a.key, a.text(), a.key, own.text(), winner.section, winner.file, own.line)
				}
			}
		}
	}
}

func comparisonCost(a, b *entry) int {
	return 1 + len(a.vendors.ids) + len(a.parts.ids) + len(b.vendors.ids) + len(b.parts.ids) + len(a.devices)*len(b.devices)
}

func refines(specific, general *entry) bool {
	return specific.file == general.file && specific.specificity() > general.specificity() &&
		general.conditions()&^specific.conditions() == 0
}

// overlap reports whether some port could match both entries, or both are defaults.
func overlap(a, b *entry) bool {
	if a.isDefault() || b.isDefault() {
		return a.isDefault() && b.isDefault()
	}
	within := func(a, b *entry) (vendor, part, device bool) {
		return a.vendors.all && b.vendors.all || slices.ContainsFunc(a.vendors.ids, b.vendors.hasVendor),
			a.parts.all || slices.ContainsFunc(a.parts.ids, b.parts.hasPart),
			len(a.devices) == 0 || slices.ContainsFunc(a.devices, func(name string) bool {
				device, _, _ := strings.Cut(name, ":")
				return b.names(name) || b.names(device)
			})
	}
	vendorAB, partAB, deviceAB := within(a, b)
	vendorBA, partBA, deviceBA := within(b, a)
	return (vendorAB || vendorBA) && (partAB || partBA) && (deviceAB || deviceBA) &&
		(a.linkLayer == "" || b.linkLayer == "" || a.linkLayer == b.linkLayer)
}
