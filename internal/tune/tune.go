// Package tune finds the settings that are fastest between two ranks, and writes them as a site file.
//
// A machine's speed drifts, so nothing is concluded but from the ratio of two runs made back to back.
package tune

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gobtl/gobtl/internal/pairjob"
	"github.com/gobtl/gobtl/verbs"
)

// An Effort says how long to measure. Less of it finds fewer gains.
type Effort struct {
	rule
	run time.Duration // of one probe
}

// The efforts on offer.
var (
	Thorough = Effort{rule{rounds: 21, gainChance: 0.004}, 8 * time.Millisecond}
	Quick    = Effort{rule{rounds: 7, gainChance: 0.008}, 500 * time.Microsecond}
)

// An Observer follows the work on rank 0. It is never called during a measurement.
type Observer struct {
	Progress func(done, total int)
	Say      func(finding string)
}

// An end is what rank 1 tells of itself.
type end struct {
	Port  verbs.Port
	Knobs []knob
}

// Run is one rank's part. Rank 0 gets the text of the site file, and rank 1 "".
func Run(ctx context.Context, c *pairjob.Control, effort Effort, observer Observer) (string, error) {
	if c.Size != 2 {
		if c.Rank != 0 {
			return "", nil // rank 0 speaks for all
		}
		return "", fmt.Errorf("tuning takes 2 ranks, but the launcher started %d", c.Size)
	}
	s := &session{Control: c}
	if err := s.findPort(ctx); err != nil {
		return "", err
	}
	knobs := knobsFor(c.Database, s.port)
	if c.Rank == 1 {
		if err := c.Send(ctx, 0, end{s.port, knobs}); err != nil {
			return "", err
		}
		return "", s.follow(ctx)
	}
	far, err := c.Receive[end](ctx, 1)
	if err != nil {
		return "", err
	}
	for i, k := range knobs {
		if j := slices.IndexFunc(far.Knobs, func(theirs knob) bool { return theirs.Key == k.Key }); j >= 0 {
			knobs[i].FixedBy = cmp.Or(k.FixedBy, far.Knobs[j].FixedBy)
		}
	}
	observer.Say("Tuning " + s.port.String())
	found, err := s.search(ctx, knobs, effort, observer)
	if err := cmp.Or(err, c.Send(ctx, 1, order{})); err != nil {
		return "", err
	}
	observer.Say(found.summary)
	return siteFile(s.port, far.Port, knobs, found), nil
}

func (s *session) search(ctx context.Context, knobs []knob, effort Effort, observer Observer) (outcome, error) {
	iterations, err := s.calibrate(ctx, effort.run)
	if err != nil {
		return outcome{}, err
	}
	search := search{rule: effort.rule, knobs: knobs, observer: observer}
	search.round = func(incumbent, candidate changes, number int) ([]ratio, error) {
		return s.compareOnce(ctx, iterations, incumbent, candidate, number)
	}
	return search.run()
}
