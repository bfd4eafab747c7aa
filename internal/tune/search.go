package tune

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A changes maps keys to the values that replace those in force.
type changes map[string]string

func (c changes) with(key, value string) changes {
	next := changes{}
	maps.Copy(next, c)
	next[key] = value
	return next
}

// A search tunes one knob after another, each with the changes made so far.
type search struct {
	rule
	knobs []knob
	// round measures every probe under both. Its number says which goes first.
	round    func(incumbent, candidate changes, number int) ([]ratio, error)
	observer Observer

	done, total int // comparisons, for the observer
}

// An outcome is the changes that a search found, and why.
type outcome struct {
	changes changes
	remarks map[string][]string // by key
	summary string
}

func (s *search) run() (outcome, error) {
	o := outcome{remarks: map[string][]string{}}
	s.total = 1
	for _, k := range s.knobs {
		s.total += len(k.Others)
	}
	for _, k := range s.knobs {
		if err := s.tune(k, &o); err != nil {
			return outcome{}, err
		}
	}
	if len(o.changes) == 0 {
		o.summary = "No change showed a gain beyond the noise."
		return o, nil
	}
	final, err := s.match(nil, o.changes)
	if err != nil {
		return outcome{}, err
	}
	o.summary = "Together, against the settings before: " + final.String() + "."
	if !final.wins() {
		o.changes, o.summary = nil, o.summary+" So nothing is changed."
	}
	return o, nil
}

func (s *search) tune(k knob, o *outcome) error {
	remark := func(text string) {
		o.remarks[k.Key] = append(o.remarks[k.Key], text)
		s.observer.Say(k.Key + ": " + text)
	}
	if reason := s.reasonToSkip(k, o.changes); reason != "" {
		remark("left alone, since " + reason)
		s.done += len(k.Others)
		return nil
	}
	for _, value := range k.Others {
		candidate := o.changes.with(k.Key, value)
		verdict, err := s.match(o.changes, candidate)
		if err != nil {
			return fmt.Errorf("try %s = %s: %w", k.Key, value, err)
		}
		remark(fmt.Sprintf("%s against %s: %s", value, cmp.Or(o.changes[k.Key], k.Text), verdict))
		if s.done++; verdict.wins() {
			o.changes = candidate
		}
	}
	return nil
}

func (s *search) reasonToSkip(k knob, made changes) string {
	ringsOff := slices.ContainsFunc(s.knobs, func(k knob) bool { return k.Key == keyEagerRDMA && cmp.Or(made[k.Key], k.Text) == "off" })
	switch {
	case k.FixedBy != "":
		return k.FixedBy + " sets it"
	case k.Key == keyRingSize && ringsOff:
		return "eager RDMA is off"
	case len(k.Others) == 0:
		return "the port leaves no other value to try"
	}
	return ""
}

func (s *search) match(incumbent, candidate changes) (comparison, error) {
	return s.compare(len(probes), func(number int) ([]ratio, error) {
		s.observer.Progress(s.done, s.total)
		return s.round(incumbent, candidate, number)
	})
}

// String gives the outcome with its largest effects.
func (c comparison) String() string {
	byRatio := func(a, b effect) int { return cmp.Compare(a.ratio, b.ratio) }
	var parts []string
	if len(c.gains) == 0 {
		parts = append(parts, "no gain beyond the noise")
	} else {
		parts = append(parts, slices.MaxFunc(c.gains, byRatio).String())
	}
	if len(c.losses) > 0 {
		parts = append(parts, "worse in "+slices.MinFunc(c.losses, byRatio).String())
	} else if len(c.gains) > 0 {
		parts = append(parts, fmt.Sprintf("%.2fx overall", c.overall))
	}
	return strings.Join(parts, ", ")
}

func (e effect) String() string {
	return fmt.Sprintf("%s at %.2fx the speed", probes[e.probe], e.ratio)
}
