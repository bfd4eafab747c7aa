// Package selftest tests every port of every host of a job, and finds the bad ones.
//
// Rank 0 plans the rounds and hands each rank its tasks. Every trial is a job of its own.
package selftest

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/pairjob"
)

// Options are the same on every rank.
type Options struct {
	MinBandwidth float64       // in MB/s; 0 for none
	MaxLatency   time.Duration // 0 for none
	Time         time.Duration // that each figure is measured for, at least
	Timeout      time.Duration // of one trial
}

// Check refuses options that make no sense, in the words of the command line.
func (o Options) Check() error {
	// Three figures are measured, each in runs that double until one is long enough.
	const timesPerTrial, longest = 15, 24 * time.Hour
	switch {
	case !(o.MinBandwidth >= 0) || math.IsInf(o.MinBandwidth, 0):
		return fmt.Errorf("--min-bandwidth %g: give MB/s, such as 11000", o.MinBandwidth)
	case o.MaxLatency < 0:
		return fmt.Errorf("--max-latency %v: give a positive time, such as 2us", o.MaxLatency)
	case o.Time <= 0:
		return fmt.Errorf("--time %v: give a positive time, such as 100ms", o.Time)
	case o.Timeout/timesPerTrial < o.Time || o.Timeout > longest:
		return fmt.Errorf("--timeout %v: give at least %d times --time, which is %v, and at most %v", o.Timeout, timesPerTrial, o.Time, longest)
	}
	return nil
}

// An order is a rank's share of one round. One with no tasks ends the test.
type order struct{ Tasks []task }

// Run is one rank's part of the test. Rank 0 gets the report, and the others nil.
// A bad port is no error, but a rank that dies or stops answering is.
func Run(ctx context.Context, c *pairjob.Control, o Options) (*Report, error) {
	mine, err := surveyHost(c.Database)
	if err != nil {
		return nil, err
	}
	if c.Rank != 0 {
		return nil, follow(ctx, c, o, mine)
	}
	l := leader{Control: c, Options: o}
	return l.lead(ctx, mine)
}

func follow(ctx context.Context, c *pairjob.Control, o Options, mine survey) error {
	if err := c.Send(ctx, 0, mine); err != nil {
		return err
	}
	for {
		next, err := c.Receive[order](ctx, 0)
		if err != nil || len(next.Tasks) == 0 {
			return err
		}
		if err := c.Send(ctx, 0, next.carryOut(ctx, c, o)); err != nil {
			return err
		}
	}
}

// carryOut runs the tasks: one end of a pair, or both if the host has no other rank.
func (next order) carryOut(ctx context.Context, c *pairjob.Control, o Options) Figures {
	figures := make([]Figures, len(next.Tasks))
	var ends sync.WaitGroup
	for i, t := range next.Tasks {
		ends.Go(func() { figures[i] = t.run(ctx, c, o) })
	}
	ends.Wait()
	return figures[0]
}

type leader struct {
	*pairjob.Control
	Options
	ports []port
	jobs  int
}

// withPatience bounds a wait for other ranks, which keep to their own limits unless they are stopped.
func (l *leader) withPatience(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, l.Timeout+2*pairjob.Grace)
}

func (l *leader) lead(ctx context.Context, mine survey) (*Report, error) {
	surveys, err := l.collectSurveys(ctx, mine)
	if err != nil {
		return nil, err
	}
	hosts := groupByHost(surveys)
	l.ports = listPorts(hosts)
	results, err := testAll(l.ports, func(round []pair) ([]result, error) { return l.runRound(ctx, round) })
	for rank := 1; rank < l.Size && err == nil; rank++ {
		err = l.Send(ctx, rank, order{})
	}
	if err != nil {
		return nil, err
	}
	return newReport(hosts, blame(l.ports, results), results), nil
}

func (l *leader) collectSurveys(ctx context.Context, mine survey) ([]survey, error) {
	ctx, cancel := l.withPatience(ctx)
	defer cancel()
	surveys := []survey{mine}
	for rank := 1; rank < l.Size; rank++ {
		s, err := l.Receive[survey](ctx, rank)
		if err != nil {
			return nil, fmt.Errorf("ask rank %d for its ports: %w", rank, err)
		}
		surveys = append(surveys, s)
	}
	return surveys, nil
}

// ranksOf returns who tests a pair: each host's first rank, and within a host also its second.
func ranksOf(ports []port, p pair) [2]int {
	a, b := ports[p[0]].host, ports[p[1]].host
	if a == b && len(a.ranks) > 1 {
		return [2]int{a.ranks[0], a.ranks[1]}
	}
	return [2]int{a.ranks[0], b.ranks[0]}
}

func (l *leader) runRound(ctx context.Context, round []pair) (results []result, err error) {
	ctx, cancel := l.withPatience(ctx)
	defer cancel()
	orders := map[int]order{}
	for _, p := range round {
		ranks := ranksOf(l.ports, p)
		for side, rank := range ranks {
			t := task{pairjob.End{Job: l.jobs, Side: side, Peer: ranks[1-side]}, l.ports[p[side]].Port}
			orders[rank] = order{append(orders[rank].Tasks, t)}
		}
		l.jobs++
	}
	own, takesPart := orders[0]
	delete(orders, 0)
	for rank, o := range orders {
		if err := l.Send(ctx, rank, o); err != nil {
			return nil, fmt.Errorf("start a trial on rank %d: %w", rank, err)
		}
	}
	figures := map[int]Figures{}
	if takesPart {
		figures[0] = own.carryOut(ctx, l.Control, l.Options)
	}
	for rank := range orders {
		if figures[rank], err = l.Receive[Figures](ctx, rank); err != nil {
			return nil, fmt.Errorf("wait for the trial on rank %d: %w", rank, err)
		}
	}
	for _, p := range round {
		results = append(results, result{p, figures[ranksOf(l.ports, p)[0]]})
	}
	return results, nil
}
