package tune

import (
	"math"
	"slices"
)

// A ratio is a candidate's speed over the incumbent's, from two runs made back to back.
type ratio float64

const (
	leastGain ratio = 1.03 // a smaller one is not worth a setting
	mostLoss  ratio = 0.95 // a typical ratio below this may be a loss

	lossChance = 0.01 // that noise alone passes for a loss in one probe
)

// A rule decides between two sets of settings by sign tests, which assume
// nothing of the noise but that it favours neither.
type rule struct {
	rounds     int     // in a heat
	gainChance float64 // that noise alone passes for a gain in one probe and heat
}

// winsNeeded is the fewest heads in so many tosses that a fair coin reaches with at most this chance.
func winsNeeded(tosses int, chance float64) int {
	exactly, tail := math.Pow(0.5, float64(tosses)), 0.0
	for heads := tosses; ; heads-- {
		if tail += exactly; tail > chance {
			return heads + 1
		}
		exactly *= float64(heads) / float64(tosses-heads+1)
	}
}

// A series is one probe's ratio in each round.
type series []ratio

func (s series) above(limit ratio) (n int) {
	for _, r := range s {
		if r > limit {
			n++
		}
	}
	return n
}

func (s series) median() ratio {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// mayGain reports whether a probe has shown a gain in a heat, or still could in the rounds left.
func (r rule) mayGain(s series) bool {
	return s.above(leastGain)+r.rounds-len(s) >= winsNeeded(r.rounds, r.gainChance)
}

func (s series) loses() bool {
	return s.median() < mostLoss && len(s)-s.above(1) >= winsNeeded(len(s), lossChance)
}

// An effect is the median ratio of a probe that moved beyond the noise.
type effect struct {
	probe int
	ratio ratio
}

// A comparison is the outcome of the rounds between two sets of settings.
type comparison struct {
	gains, losses []effect
	overall       ratio // the geometric mean of all probes' medians
}

func (c comparison) wins() bool { return len(c.gains) > 0 && len(c.losses) == 0 && c.overall > 1 }

// heats is how often a probe must show its gain. Among so many probes and
// candidates, some show one by chance, but seldom the same one twice.
const heats = 2

// compare calls round, which returns a ratio for each of so many probes, until
// the candidate has won or no longer can.
func (r rule) compare(probes int, round func(number int) ([]ratio, error)) (comparison, error) {
	all := make([]series, probes)
	var hopefuls []int
	for i := range all {
		hopefuls = append(hopefuls, i)
	}
	for number := 0; number < heats*r.rounds && len(hopefuls) > 0; number++ {
		ratios, err := round(number)
		if err != nil {
			return comparison{}, err
		}
		for i := range all {
			all[i] = append(all[i], ratios[i])
		}
		heatStart := number - number%r.rounds
		hopefuls = slices.DeleteFunc(hopefuls, func(i int) bool { return !r.mayGain(all[i][heatStart:]) })
		if number+1 == r.rounds && len(summarize(all, hopefuls).losses) > 0 {
			break
		}
	}
	return summarize(all, hopefuls), nil
}

func summarize(all []series, gained []int) (c comparison) {
	var logSum float64
	for i, s := range all {
		logSum += math.Log(float64(s.median()))
		if slices.Contains(gained, i) {
			c.gains = append(c.gains, effect{i, s.median()})
		} else if s.loses() {
			c.losses = append(c.losses, effect{i, s.median()})
		}
	}
	c.overall = ratio(math.Exp(logSum / float64(len(all))))
	return c
}
