package params

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// The keys of a file that are not settings.
const (
	vendorKey    = "vendor_id"
	partKey      = "vendor_part_id"
	linkLayerKey = "link_layer"
	deviceKey    = "device"

	// Open MPI's connection manager needs this hint, and gobtl's does not.
	rejectKey = "rdmacm_reject_causes_connect_error"
)

// Conditions describes the keys that say what an entry applies to.
func Conditions() []Key {
	const ids = "a list of numbers, decimal or after 0x, or *"
	return []Key{
		{Name: vendorKey, Valid: ids, Help: "The vendor, as ibv_devinfo prints it; * is every adapter, but not shm or tcp."},
		{Name: partKey, Valid: ids, Help: "The part, as ibv_devinfo prints it. It may be left out if the vendor is *."},
		{Name: linkLayerKey, Valid: "InfiniBand or Ethernet", Help: "Optional: only ports with this link layer."},
		{Name: deviceKey, Valid: "a list such as mlx5_0, mlx4_0:2, rxe*", Help: "Optional: only devices or ports with such a name."},
	}
}

// A fileReader turns the statements of one file into entries.
type fileReader struct {
	*report
	known   []*entry // the built-in entries, against which ids are checked for slips
	entries []*entry

	current *entry               // nil ahead of the first header
	seen    map[string]statement // the current entry's keys
}

// parseFile returns a file's entries in rising order of precedence.
func parseFile(name, text string, known []*entry, problems *report) []*entry {
	r := fileReader{report: problems, known: known, seen: make(map[string]statement)}
	for s := range statements(text) {
		at := place{file: name, line: s.line}
		switch {
		case r.full(Error):
			return nil
		case s.err != nil:
			r.addf(Error, at, "%v", s.err)
		case s.header:
			r.finishEntry()
			at.section = fmt.Sprintf("%.100s", s.name)
			r.current = &entry{place: at}
		case r.current == nil:
			r.addf(Warning, at, "%.60q is ignored, since it is in no section; put [default] or another header above it", s.name)
		default:
			r.readKey(s)
		}
	}
	r.finishEntry()
	slices.SortStableFunc(r.entries, func(a, b *entry) int { return cmp.Compare(a.specificity(), b.specificity()) })
	return r.entries
}

func (r *fileReader) readKey(s statement) {
	at := r.current.atLine(s.line)
	if !slices.Contains(fileKeys, s.name) {
		if !r.full(Warning) { // the search is slow
			r.addf(Warning, at, "unknown key %.60q is ignored; %s", s.name, suggestKey(s.name, fileKeys))
		}
		return
	}
	if s.value == "" {
		r.addf(Warning, at, "%s is ignored, since it has no value", s.name)
		return
	}
	if earlier, ok := r.seen[s.name]; ok && earlier.value != s.value {
		r.addf(Warning, at, "%s replaces the value on line %d; remove one, or add the missing [header]", s.name, earlier.line)
	}
	r.seen[s.name] = s
	if err := r.store(s); err != nil {
		if strings.Contains(s.value, ";") {
			err = fmt.Errorf("%w (commas separate a list; a ; comment needs a blank before it)", err)
		}
		r.addf(Error, at, "%s = %.60q: %v", s.name, s.value, err)
	}
}

// store puts the value of a known key into the current entry.
func (r *fileReader) store(s statement) (err error) {
	e := r.current
	switch s.name {
	case vendorKey:
		e.vendors, err = parseIDs(s.value)
		r.warnOfMissing0x(s, func(known *entry) idSet { return known.vendors })
	case partKey:
		e.parts, err = parseIDs(s.value)
		r.warnOfMissing0x(s, func(known *entry) idSet { return known.parts })
	case linkLayerKey:
		if e.linkLayer = ""; s.value != "*" {
			e.linkLayer, err = ParseLinkLayer(s.value)
		}
	case deviceKey:
		e.devices, err = parseDevicePatterns(s.value)
	case rejectKey:
		_, err = onOff.check(s.value)
	default:
		key, _ := findKey(s.name)
		set, err := key.parse(s.value)
		if err != nil {
			return err
		}
		e.assignments = slices.DeleteFunc(e.assignments, func(a assignment) bool { return a.key == key.Name })
		e.assignments = append(e.assignments, assignment{key.Name, set, s.line})
	}
	return err
}

// warnOfMissing0x catches ids copied from lspci, such as 8086, which are
// hexadecimal there but read as decimal here.
func (r *fileReader) warnOfMissing0x(s statement, of func(*entry) idSet) {
	isKnown := func(id uint32) bool {
		return slices.ContainsFunc(r.known, func(e *entry) bool { return of(e).lists(id) })
	}
	for _, item := range splitList(s.value) {
		if len(item) != len("8086") {
			continue
		}
		decimal, decimalErr := ParseID(item)
		hex, hexErr := ParseID("0x" + item)
		if decimalErr == nil && hexErr == nil && isKnown(hex) && !isKnown(decimal) {
			r.addf(Warning, r.current.atLine(s.line), "%s %s is read as decimal, which is no known adapter's; if it came from lspci, write 0x%s", s.name, item, item)
		}
	}
}

// finishEntry checks what can be judged only once a section has ended.
func (r *fileReader) finishEntry() {
	e := r.current
	if e == nil {
		return
	}
	defer clear(r.seen)
	_, hasVendor := r.seen[vendorKey]
	_, hasPart := r.seen[partKey]
	switch {
	case !hasVendor && !hasPart && strings.EqualFold(e.section, "default") && e.linkLayer == "" && e.devices == nil:
		e.vendors.ids, e.parts.ids = []uint32{0}, []uint32{0}
	case len(r.seen) == 0:
		r.addf(Warning, e.place, "the section is ignored, since it has no %s and sets nothing", vendorKey)
		return
	case !hasVendor:
		r.addf(Error, e.place, "%s is missing; give it and %s as ibv_devinfo prints them, or write %s = * for every adapter", vendorKey, partKey, vendorKey)
		return
	case !hasPart && !e.vendors.all:
		r.addf(Error, e.place, "%s is missing; give it as ibv_devinfo prints it, or write %s = * for every part", partKey, partKey)
		return
	case !hasPart:
		e.parts.all = true
	}
	for _, a := range e.assignments {
		if key, _ := findKey(a.key); key.JobWide && !e.isDefault() {
			r.addf(Error, e.atLine(a.line), "%s holds for the whole job, not for a device; move it to [default] or set %s", key.Name, key.Variable())
		}
	}
	r.entries = append(r.entries, e)
}
