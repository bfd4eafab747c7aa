package devices

import (
	"fmt"
	"slices"
	"strings"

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
// names. An adapter that cannot be asked for its ports appears once, as unusable.
func Survey(db *params.Database) ([]Candidate, error) {
	l, err := parseList(db)
	if err != nil {
		return nil, err
	}
	return thisHost().survey(db, l)
}

func (h host) survey(db *params.Database, l list) ([]Candidate, error) {
	var all []Candidate
	for f := range families {
		found, err := h.candidates(db, l, f)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return slices.DeleteFunc(all, func(c Candidate) bool { return familyOf(c.Port) == models && !anyMatches(l.wanted, c.Port) }), nil
}

// candidates judges the ports of one family.
func (h host) candidates(db *params.Database, l list, f family) ([]Candidate, error) {
	ports, err := h.ports[f]()
	if err != nil {
		return nil, fmt.Errorf("list devices: %w", err)
	}
	var found []Candidate
	for _, port := range ports {
		found = append(found, l.judge(db, port))
	}
	if f != adapters {
		return found, nil
	}
	for _, name := range h.kernelAdapters() {
		if slices.ContainsFunc(ports, func(port verbs.Port) bool { return port.Device == name }) {
			continue
		}
		if why := h.whyHidden(); why != nil {
			port := verbs.Port{Device: name, NUMANode: -1}
			found = append(found, Candidate{Port: port, Settings: db.Job(), Unusable: strings.ReplaceAll(why.Error(), "\n", "; ")})
		}
	}
	return found, nil
}
