package tune

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/internal/pairjob"
	"github.com/gobtl/gobtl/verbs"
)

// roundLimit is far above a round's length on the slowest device.
const roundLimit = 2 * time.Minute

// A session is one of the two ranks.
type session struct {
	*pairjob.Control
	port verbs.Port // the one in use
	jobs int
}

// An order is one round, as rank 0 plans it. One with no jobs ends the session.
type order struct {
	Jobs       []changes
	Iterations []int // by probe
}

func (s *session) runJob(ctx context.Context, fn func(context.Context, *btl.Comm) error, opts ...btl.Option) error {
	s.jobs++
	return s.Run(ctx, pairjob.End{Job: s.jobs, Side: s.Rank, Peer: 1 - s.Rank}, roundLimit, fn, opts...)
}

// findPort sees which port a job of the user's takes between the two ranks.
func (s *session) findPort(ctx context.Context) error {
	return s.runJob(ctx, func(ctx context.Context, comm *btl.Comm) error {
		route, err := comm.Route(ctx, 1-s.Rank)
		if err != nil {
			return err
		}
		candidates, err := devices.Survey(s.Database)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(candidates, func(c devices.Candidate) bool { return c.Port.String() == route.Device })
		if i < 0 {
			return fmt.Errorf("%s is no longer among this host's ports", route.Device)
		}
		s.port = candidates[i].Port
		return nil
	})
}

// carryOut returns the seconds per iteration, by job and probe. The jobs are open
// side by side, so that their runs of a probe are milliseconds apart. They are new
// each round, so that luck in where their memory lies counts as noise.
func (s *session) carryOut(ctx context.Context, o order) ([][]float64, error) {
	seconds := make([][]float64, len(o.Jobs))
	err := s.withJobs(ctx, o.Jobs, nil, func(ctx context.Context, comms []*btl.Comm) error {
		for i, p := range probes {
			for job, comm := range comms {
				took, err := p.seconds(ctx, comm, o.Iterations[i])
				if err != nil {
					return fmt.Errorf("%s: %w", p, err)
				}
				seconds[job] = append(seconds[job], took)
			}
		}
		return nil
	})
	return seconds, err
}

// withJobs opens the jobs one inside the other, and calls fn in the innermost.
func (s *session) withJobs(ctx context.Context, jobs []changes, open []*btl.Comm, fn func(context.Context, []*btl.Comm) error) error {
	if len(jobs) == 0 {
		return fn(ctx, open)
	}
	opts := []btl.Option{s.Only(pairjob.Name(s.port))}
	for key, value := range jobs[0] {
		opts = append(opts, btl.WithSetting(key, value))
	}
	return s.runJob(ctx, func(ctx context.Context, comm *btl.Comm) error {
		if err := pairjob.Connect(ctx, comm, s.port.String()); err != nil {
			return err
		}
		if err := warmUp(ctx, comm); err != nil {
			return err
		}
		return s.withJobs(ctx, jobs[1:], append(open, comm), fn)
	}, opts...)
}

// follow is rank 1's part. Rank 0 reports a round that fails.
func (s *session) follow(ctx context.Context) error {
	for {
		next, err := s.Receive[order](ctx, 0)
		if err != nil || len(next.Jobs) == 0 {
			return err
		}
		_, _ = s.carryOut(ctx, next)
	}
}

// lead is rank 0's part of a round.
func (s *session) lead(ctx context.Context, o order) ([][]float64, error) {
	if err := s.Send(ctx, 1, o); err != nil {
		return nil, err
	}
	return s.carryOut(ctx, o)
}

// calibrate returns the iterations that make each probe last for a run.
func (s *session) calibrate(ctx context.Context, run time.Duration) ([]int, error) {
	const passes = 3 // the first has cold caches, and any may be interrupted
	o := order{Jobs: []changes{nil}, Iterations: slices.Repeat([]int{1}, len(probes))}
	for range passes {
		seconds, err := s.lead(ctx, o)
		if err != nil {
			return nil, err
		}
		for i, took := range seconds[0] {
			o.Iterations[i] = max(o.Iterations[i], iterationsFor(run, took))
		}
	}
	return o.Iterations, nil
}

// compareOnce lets the incumbent and the candidate take turns at going first.
func (s *session) compareOnce(ctx context.Context, iterations []int, incumbent, candidate changes, number int) ([]ratio, error) {
	old := number % 2
	jobs := make([]changes, 2)
	jobs[old], jobs[1-old] = incumbent, candidate
	seconds, err := s.lead(ctx, order{jobs, iterations})
	if err != nil {
		return nil, err
	}
	ratios := make([]ratio, len(probes))
	for i := range ratios {
		ratios[i] = ratio(seconds[old][i] / seconds[1-old][i])
	}
	return ratios, nil
}
