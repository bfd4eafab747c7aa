package devices

import (
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

// A Candidate is a port with the settings that it would get.
type Candidate struct {
	Port     verbs.Port
	Settings params.Resolved
	Unusable string // why a job would not use it, or empty
}

// Judge says whether a job could use a port, which may come from saved text.
// What is unknown about the port does not count against it.
func Judge(db *params.Database, port verbs.Port) Candidate {
	l, err := parseList(db)
	if err != nil {
		return Candidate{Port: port, Settings: db.For(port), Unusable: err.Error()}
	}
	return l.judge(db, port)
}

func (l list) judge(db *params.Database, port verbs.Port) Candidate {
	c := Candidate{Port: port, Settings: db.For(port)}
	switch {
	case port.Transport == verbs.TransportOther:
		c.Unusable = "it has no reliable-connected (RC) queue pairs"
	case port.State == verbs.PortInit && port.LinkLayer != verbs.Ethernet:
		c.Unusable = "the port is init, not active; is a subnet manager running?"
	case port.State != "" && port.State != verbs.PortActive:
		c.Unusable = fmt.Sprintf("the port is %s, not active", port.State)
	case c.Settings.IgnoreDevice:
		c.Unusable = "ignore_device is set by " + c.Settings.Origin("ignore_device")
	case anyMatches(l.excluded, port):
		c.Unusable = "excluded by " + l.text
	case !anyMatches(l.wanted, port):
		c.Unusable = l.omitted()
	}
	return c
}

// omitted is the reason against a port that nothing else is wrong with.
func (l list) omitted() string { return "not in " + l.text }

// Survey judges every port of this host, and the models that GOBTL_DEVICES
// names. If a provider fails, it returns the others' ports with the error.
func Survey(db *params.Database) ([]Candidate, error) {
	l, err := parseList(db)
	if err != nil {
		return nil, err
	}
	return thisHost().survey(db, l)
}

func (h host) survey(db *params.Database, l list) ([]Candidate, error) {
	var found []Candidate
	var errs []error
	for f := range families {
		if f == models && !l.namesModels() {
			continue
		}
		ports, err := h.ports[f]()
		errs = append(errs, err)
		for _, port := range ports {
			if f != models || anyMatches(l.wanted, port) {
				found = append(found, l.judge(db, port))
			}
		}
	}
	return found, errors.Join(errs...)
}
