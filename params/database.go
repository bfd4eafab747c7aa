package params

import (
	"fmt"
	"os"

	"github.com/gobtl/gobtl/verbs"
)

// A Database holds everything that Load read.
type Database struct{ overrides []assignment }

// Load reads the environment and the overrides.
func Load(overrides ...Override) (*Database, error) {
	var all []Override
	for _, key := range table {
		if text := os.Getenv(key.Variable()); text != "" {
			all = append(all, Override{key.Name, text})
		}
	}
	db := new(Database)
	for _, o := range append(all, overrides...) {
		key, ok := findKey(o.Key)
		if !ok {
			return nil, fmt.Errorf("unknown setting %q", o.Key)
		}
		set, err := key.parse(o.Value)
		if err != nil {
			return nil, fmt.Errorf("%s = %q: %w", o.Key, o.Value, err)
		}
		db.overrides = append(db.overrides, assignment{key.Name, set})
	}
	return db, nil
}

// Warnings are the mistakes that did not stop Load.
func (db *Database) Warnings() []string { return nil }

// Files names the files read, in order.
func (db *Database) Files() []string { return nil }

// Job returns the settings that hold with no device.
func (db *Database) Job() Resolved {
	r := defaults()
	r.apply("option", db.overrides...)
	return r
}

// For returns the settings of a port.
func (db *Database) For(port verbs.Port) Resolved {
	r := db.Job()
	if port.ActiveMTU > 0 {
		r.MTU = min(r.MTU, port.ActiveMTU)
	}
	return r
}

// UnknownAdapter is the warning for a port that no entry matches.
func (db *Database) UnknownAdapter(port verbs.Port) string {
	return fmt.Sprintf("no entry for %s", port)
}
