package params

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gobtl/gobtl/verbs"
)

// A Database holds everything that [Load] read. It never changes, so any
// number of goroutines may use it.
type Database struct {
	entries   []*entry   // in rising order of precedence
	overrides []override // likewise
	files     []string
	warnings  []string
}

// An override comes from the environment or from an option.
type override struct {
	assignment
	origin string
}

// Warnings describes the mistakes that did not stop [Load].
func (db *Database) Warnings() []string { return slices.Clone(db.warnings) }

// Files names the files read, in order, from [BuiltIn].
func (db *Database) Files() []string { return slices.Clone(db.files) }

// Job returns the settings that hold with no device.
func (db *Database) Job() Resolved {
	return db.resolve(func(*entry) bool { return false })
}

// For returns a port's settings, with the MTU capped by the port's active one.
func (db *Database) For(port verbs.Port) Resolved {
	r := db.resolve(func(e *entry) bool { return e.matches(port) })
	if port.ActiveMTU > 0 && port.ActiveMTU < r.MTU {
		r.origins["mtu"] = fmt.Sprintf("the port's active_mtu, capping %d from %s", r.MTU, r.Origin("mtu"))
		r.MTU = port.ActiveMTU
	}
	return r
}

func (db *Database) resolve(applies func(*entry) bool) Resolved {
	r := defaults()
	for _, e := range db.entries {
		if e.isDefault() {
			r.apply(e.origin(), e.assignments...)
		}
	}
	for _, e := range db.entries {
		if applies(e) {
			r.apply(e.origin(), e.assignments...)
			r.Matched, r.Entry = true, e.section
		}
	}
	for _, o := range db.overrides {
		r.apply(o.origin, o.assignment)
	}
	return r
}

// UnknownAdapter is the warning for a port that no entry matches. It ends with
// an entry that is ready to paste.
func (db *Database) UnknownAdapter(port verbs.Port) string {
	r := db.Job()
	return fmt.Sprintf("no entry matches vendor_id 0x%04x, vendor_part_id %d (files read: %s), so the adapter runs on safe defaults. "+
		"To tune it, put this in /etc/%s or in a file named in %s:\n\n%smtu = %d\nuse_eager_rdma = %s\nmax_inline_data = %d\n",
		port.VendorID, port.PartID, strings.Join(db.files, ", "), siteFile, FilesVariable,
		EntryHeader(port), max(r.MTU, port.MaxMTU, port.ActiveMTU), onOff.format(r.UseEagerRDMA), r.MaxInlineData)
}

// EntryHeader returns the opening lines of an entry for a port's kind of
// device: its name and its conditions. Lines of "key = value" may follow.
func EntryHeader(port verbs.Port) string {
	name := cmp.Or(port.Device, "My adapter")
	header := fmt.Sprintf("[%s]\n%s = 0x%04x\n%s = %d\n", name, vendorKey, port.VendorID, partKey, port.PartID)
	switch {
	case port.VendorID != 0 || port.PartID != 0:
		return header
	case port.Device == "":
		return fmt.Sprintf("[%s]\n%s = 0\n%s = *\n", name, vendorKey, partKey)
	}
	// Those ids alone would make it a default section.
	return fmt.Sprintf("%s%s = %s\n", header, deviceKey, port.Device)
}
