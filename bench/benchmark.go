// Package bench measures gobtl by the method of the OSU Micro-Benchmarks, using
// only the public API of packages btl and coll.
//
// A Benchmark is a small value: its defaults and its loop. Timing, validation
// and statistics are the same for all of them.
package bench

import (
	"context"
	"fmt"

	"github.com/gobtl/gobtl/bench/report"
)

// A Benchmark is one pattern of communication to be timed.
type Benchmark struct {
	Name    string // of its command
	Title   string // of its report
	Summary string // one sentence, for --help
	Unit    report.Unit
	Ranks   Ranks

	Small, Large Counts // Large applies above LargeSize
	MaxSize      int    // where a run ends by default

	Window     int  // messages in flight by default; 0 if it has no window
	BothWays   bool // its bandwidth is the sum of both directions of a link
	InLockstep bool // an untimed barrier precedes each iteration that is timed alone
	Floats     bool // its messages are of float32, not bytes
	NoData     bool // it has no messages, and its only size is 0

	// Setup prepares one rank's part of a trial. It is not timed.
	Setup func(t *Trial) (Loop, error)
}

// ElementSize is the number of bytes that every size is a multiple of.
func (b Benchmark) ElementSize() int {
	if b.Floats {
		return floatSize
	}
	return 1
}

// LargeSize is the last size that gets a benchmark's Small counts.
const LargeSize = 8192

// Counts say how often a loop runs for one size.
type Counts struct{ Iterations, Warmup int }

// A Loop is one rank's part of a benchmark at one size.
type Loop struct {
	// Run does the iterations numbered from first up to end, and nothing else:
	// all of it is timed.
	Run func(ctx context.Context, first, end int) error

	// Fill and Verify come before and after each iteration when validating.
	// Verify reports whether all that the iteration received is right.
	Fill   func(iteration int)
	Verify func(iteration int) bool

	// Messages is how many this rank's clock covers in one iteration. A rank
	// that leaves it 0 keeps no time; at least one rank must.
	Messages int
}

// Ranks is the kind of group that a benchmark runs on.
type Ranks int

// The kinds of group. In a pair, member r of the first half is the partner of
// member r of the second.
const (
	OnePair Ranks = iota
	ManyPairs
	AnyRanks
)

// Check returns an error unless n ranks make such a group.
func (r Ranks) Check(n int) error {
	switch {
	case r == OnePair && n != 2:
		return fmt.Errorf("this benchmark needs exactly 2 ranks, not %d", n)
	case r == ManyPairs && (n < 2 || n%2 != 0):
		return fmt.Errorf("this benchmark needs an even number of ranks, not %d", n)
	case n < 2:
		return fmt.Errorf("this benchmark needs at least 2 ranks, not %d", n)
	}
	return nil
}
