package devices

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gobtl/gobtl/params"
)

// A Placement says where a rank is in its job.
type Placement struct {
	OneHost    bool // every rank is on this host
	LocalIndex int  // this rank's place among its host's, from 0
}

// A Choice is a port that a rank should open.
type Choice struct {
	Candidate
	Required bool // it was named exactly, so failing to open it is an error
	HostOnly bool // it reaches only this host's ranks
	Fallback bool // it is tcp
	Model    bool // it stands in for an adapter

	oneHost  bool
	networks []string
}

// A Selection is what a rank makes of GOBTL_DEVICES.
type Selection struct {
	Choices  []Choice    // in order of preference
	Skipped  []Candidate // adapters' ports that were wanted and cannot be used
	Networks []string    // as from the function Networks
}

// Select chooses this rank's ports, and opens none. It fails if there is none,
// or if a device that is named exactly is unknown or cannot be used.
func Select(db *params.Database, p Placement) (Selection, error) {
	return thisHost().choose(db, p)
}

// A chooser builds one Selection.
type chooser struct {
	host
	list
	Placement
	Selection
	db *params.Database
}

func (h host) choose(db *params.Database, p Placement) (Selection, error) {
	l, err := parseCheckedList(db)
	if err != nil {
		return Selection{}, err
	}
	c := chooser{host: h, list: l, Placement: p, Networks: l.networks, db: db}
	for _, t := range l.excluded {
		if t.exact && !c.exists(t) {
			return Selection{}, c.refuse(fmt.Sprintf("there is no %s to exclude (for a device that only some hosts have, write ^%s*)", t.text, t.device))
		}
	}
	for _, t := range l.wanted {
		if err := c.take(t); err != nil {
			return Selection{}, err
		}
	}
	if len(c.Choices) == 0 {
		return Selection{}, c.refuse("no device can be used")
	}
	return c.Selection, nil
}

func (c *chooser) exists(t term) bool {
	if t.family == adapters && slices.Contains(c.kernelAdapters(), t.device) {
		return true
	}
	ports, _ := c.ports[t.family]() // refuse reports the error
	return slices.ContainsFunc(ports, t.matches)
}

// take adds the usable ports that a term names.
func (c *chooser) take(t term) error {
	if t.family == adapters && !t.exact && c.sharedMemorySuffices() {
		return nil
	}
	named, err := c.candidates(c.db, c.list, t.family)
	if err != nil {
		return err
	}
	named = slices.DeleteFunc(named, func(candidate Candidate) bool { return !t.matches(candidate.Port) })
	var usable []Candidate
	for _, candidate := range named {
		if candidate.Unusable == "" {
			usable = append(usable, candidate)
		} else if t.family == adapters && !anyMatches(c.excluded, candidate.Port) {
			c.skip(candidate)
		}
	}
	switch {
	case t.exact && len(named) == 0:
		return c.refuse(fmt.Sprintf("there is no device %q (write %s)", t.text, forms))
	case t.exact && len(usable) == 0:
		return c.refuse(t.text + " cannot be used")
	}
	c.rank(usable)
	for _, candidate := range usable {
		c.add(candidate, t)
	}
	return nil
}

// sharedMemorySuffices reports whether what is chosen so far reaches every rank.
func (c *chooser) sharedMemorySuffices() bool {
	return c.OneHost && slices.ContainsFunc(c.Choices, func(choice Choice) bool { return familyOf(choice.Port) == sharedMemory })
}

func (c *chooser) add(candidate Candidate, t term) {
	if i := slices.IndexFunc(c.Choices, func(choice Choice) bool { return choice.Port == candidate.Port }); i >= 0 {
		c.Choices[i].Required = c.Choices[i].Required || t.exact
		return
	}
	c.Choices = append(c.Choices, Choice{
		Candidate: candidate,
		Required:  t.exact,
		HostOnly:  t.family == sharedMemory || t.family == models,
		Fallback:  t.family == sockets,
		Model:     t.family == models,
		oneHost:   c.OneHost,
		networks:  c.networks,
	})
}

func (c *chooser) skip(candidate Candidate) {
	if !slices.ContainsFunc(c.Skipped, func(skipped Candidate) bool { return skipped.Port == candidate.Port }) {
		c.Skipped = append(c.Skipped, candidate)
	}
}

// rank puts the fastest ports first, and the nearest among those. Each rank of
// a host starts at a different one of equals.
func (c *chooser) rank(candidates []Candidate) {
	if len(candidates) < 2 {
		return
	}
	distances := map[int]int{}
	for _, candidate := range candidates {
		distances[candidate.Port.NUMANode] = c.distanceTo(candidate.Port.NUMANode)
	}
	compare := func(a, b Candidate) int {
		return cmp.Or(
			cmp.Compare(b.Port.DataRate(), a.Port.DataRate()),
			cmp.Compare(distances[a.Port.NUMANode], distances[b.Port.NUMANode]))
	}
	slices.SortStableFunc(candidates, compare)
	for rest := candidates; len(rest) > 0; {
		equals := 1
		for equals < len(rest) && compare(rest[0], rest[equals]) == 0 {
			equals++
		}
		first := c.LocalIndex % equals
		copy(rest, slices.Concat(rest[first:equals], rest[:first]))
		rest = rest[equals:]
	}
}

// refuse returns an error that goes on to list what this host has.
func (c *chooser) refuse(problem string) error {
	candidates, err := c.survey(c.db, c.list)
	if err != nil {
		return fmt.Errorf("%s: %s: %w", c.text, problem, err)
	}
	var here []string
	for _, candidate := range candidates {
		entry := candidate.Port.String()
		// Being left out of the list is the reader's own doing.
		if candidate.Unusable != "" && candidate.Unusable != c.omitted() {
			entry += " (" + candidate.Unusable + ")"
		}
		here = append(here, entry)
	}
	message := fmt.Sprintf("%s: %s; this host has %s", c.text, problem, strings.Join(here, ", "))
	if !slices.ContainsFunc(candidates, func(candidate Candidate) bool { return familyOf(candidate.Port) == adapters }) {
		message += " and no RDMA adapter"
	}
	if c.namesModels() {
		ports, _ := c.ports[models]() // survey has just listed them
		message += fmt.Sprintf("; the models are %v", ports)
	}
	return errors.New(message)
}
