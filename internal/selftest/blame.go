package selftest

import (
	"fmt"
	"slices"
)

// A Verdict is the conclusion about a port.
type Verdict string

// Every verdict but OK and Skipped fails the test.
const (
	OK      Verdict = "ok"
	Skipped Verdict = "skipped" // no job would use it, by the user's choice or by its kind
	Down    Verdict = "down"    // it is wanted, but could not be tested
	Bad     Verdict = "bad"     // it is the end that bad pairs share
	Suspect Verdict = "suspect" // it is in a bad pair, and nothing shows which end is at fault
)

// A result is what came of testing a pair.
type result struct {
	pair
	Figures
}

func (r result) failed() bool { return r.Failure != "" }

// provenPorts are those that passed with some other port.
func provenPorts(results []result) map[int]bool {
	proven := map[int]bool{}
	for _, r := range results {
		if !r.failed() && !r.isLoopback() {
			proven[r.pair[0]], proven[r.pair[1]] = true, true
		}
	}
	return proven
}

// blame returns the ports with a verdict for each.
func blame(ports []port, results []result) []port {
	proven, failures := provenPorts(results), make([][]result, len(ports))
	for _, r := range results {
		for _, end := range slices.Compact(slices.Clone(r.pair[:])) {
			if r.failed() {
				failures[end] = append(failures[end], r)
			}
		}
	}
	// A failure counts against a port if the other end is itself, or works with others.
	against := func(i int, excused func(int) bool) []result {
		return slices.DeleteFunc(slices.Clone(failures[i]), func(r result) bool {
			return !r.isLoopback() && (!proven[r.other(i)] || excused(r.other(i)))
		})
	}
	ports = slices.Clone(ports)
	isBad := func(i int) bool { return ports[i].Verdict == Bad }
	for i := range ports {
		// A port that passes at times takes two failures to convict.
		if evidence := against(i, isBad); len(evidence) > 1 || len(evidence) == 1 && !proven[i] {
			ports[i].Verdict, ports[i].Reason = Bad, describe(ports, i, evidence)
		}
	}
	for i, p := range ports {
		if p.Verdict != "" {
			continue
		}
		open := slices.DeleteFunc(failures[i], func(r result) bool { return proven[i] && isBad(r.other(i)) })
		if ports[i].Verdict = OK; len(open) > 0 {
			ports[i].Verdict, ports[i].Reason = Suspect, describe(ports, i, open)
		}
	}
	return ports
}

func describe(ports []port, i int, failures []result) string {
	partner := "itself"
	if j := failures[0].other(i); j != i {
		partner = ports[j].end().String()
	}
	if len(failures) > 1 {
		partner += fmt.Sprintf(" and %d more", len(failures)-1)
	}
	return fmt.Sprintf("fails with %s: %s", partner, failures[0].Failure)
}
