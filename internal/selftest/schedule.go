package selftest

import (
	"cmp"
	"slices"
)

// A pair is two indexes into the job's ports, the lower first. They are equal
// for a port that is tested against itself.
type pair [2]int

func pairOf(a, b int) pair { return pair{min(a, b), max(a, b)} }

func (p pair) isLoopback() bool { return p[0] == p[1] }

// other is the end that is not this one.
func (p pair) other(end int) int { return p[0] + p[1] - end }

// A kinship says how good a partner is, best first.
type kinship int

const (
	sameRail kinship = iota // the same port of another host; other rails may be separate networks
	otherHost
	sameHost
	itself // which tests the adapter but not its cable
)

func kinshipOf(ports []port, a, b int) kinship {
	switch p, q := &ports[a], &ports[b]; {
	case a == b:
		return itself
	case p.host == q.host:
		return sameHost
	case p.Port.Device == q.Port.Device && p.Port.Number == q.Port.Number:
		return sameRail
	}
	return otherHost
}

// partners lists the ports that one could be tested with, best first, and
// equals in the order of a ring that starts after it.
func partners(ports []port, of int) []int {
	var byKinship [itself + 1][]int
	fabric := ports[of].fabric()
	for step := range ports {
		if i := (of + 1 + step) % len(ports); ports[i].Verdict == "" && ports[i].fabric() == fabric {
			k := kinshipOf(ports, of, i)
			byKinship[k] = append(byKinship[k], i)
		}
	}
	return slices.Concat(byKinship[:]...)
}

// firstPairs joins each port to the next of its best partners. That makes
// rings, in which each port has two.
func firstPairs(ports []port) (pairs []pair) {
	for i, p := range ports {
		if p.Verdict != "" {
			continue
		}
		if next := pairOf(i, partners(ports, i)[0]); !slices.Contains(pairs, next) {
			pairs = append(pairs, next)
		}
	}
	return pairs
}

// secondOpinions gives further partners to each port that has only failed,
// proven ones if there are any.
func secondOpinions(ports []port, results []result) (pairs []pair) {
	const opinions = 2
	proven, tried := provenPorts(results), map[pair]bool{}
	for _, r := range results {
		tried[r.pair] = true
	}
	doubt := func(i int) int {
		if proven[i] {
			return 0
		}
		return 1
	}
	for i := range ports {
		if proven[i] || !slices.ContainsFunc(results, func(r result) bool { return r.failed() && slices.Contains(r.pair[:], i) }) {
			continue
		}
		untried := slices.DeleteFunc(partners(ports, i), func(j int) bool { return tried[pairOf(i, j)] })
		slices.SortStableFunc(untried, func(a, b int) int { return cmp.Compare(doubt(a), doubt(b)) })
		for _, j := range untried[:min(opinions, len(untried))] {
			tried[pairOf(i, j)], pairs = true, append(pairs, pairOf(i, j))
		}
	}
	return pairs
}

// inRounds divides pairs so that no host is in two of a round, where they would
// compete for its bus and its cores.
func inRounds(ports []port, pairs []pair) (rounds [][]pair) {
	type turn struct {
		host  *host
		round int
	}
	busy := map[turn]bool{}
	for _, p := range pairs {
		a, b, round := ports[p[0]].host, ports[p[1]].host, 0
		for busy[turn{a, round}] || busy[turn{b, round}] {
			round++
		}
		busy[turn{a, round}], busy[turn{b, round}] = true, true
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], p)
	}
	return rounds
}

// testAll runs the whole schedule through run, which tests one round.
func testAll(ports []port, run func([]pair) ([]result, error)) (results []result, err error) {
	test := func(pairs []pair) error {
		for _, round := range inRounds(ports, pairs) {
			more, err := run(round)
			if err != nil {
				return err
			}
			results = append(results, more...)
		}
		return nil
	}
	if err = test(firstPairs(ports)); err == nil {
		err = test(secondOpinions(ports, results))
	}
	return results, err
}
