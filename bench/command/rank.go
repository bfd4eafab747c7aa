package command

import (
	"context"
	"fmt"
	"io"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/btl"
)

// beRank does this rank's part of the plan and returns its exit status. What
// all ranks know to be wrong, rank 0 alone reports, and the job closes in order.
func (c command) beRank(ctx context.Context, p plan) int {
	status := succeeded
	err := btl.Run(ctx, func(ctx context.Context, comm *btl.Comm) error {
		refuse := func(as int, reason error) {
			if status = as; comm.Rank() == 0 {
				c.complain(reason)
			}
		}
		if err := p.checkRanks(comm.Size()); err != nil {
			refuse(misused, err)
			return nil
		}
		corrupt, err := c.measureAll(ctx, comm, p)
		if err != nil {
			return fmt.Errorf("rank %d: %w", comm.Rank(), err)
		}
		if len(corrupt) > 0 {
			refuse(failed, fmt.Errorf("validation failed: wrong data arrived at sizes %v", corrupt))
		}
		return nil
	})
	if err != nil {
		c.complain(err)
		return failed
	}
	return status
}

func (p plan) checkRanks(started int) error {
	if p.ranks != 0 && p.ranks != started {
		return fmt.Errorf("the flags ask for %d ranks, but the launcher started %d", p.ranks, started)
	}
	return p.Ranks.Check(started)
}

// measureAll measures each size while rank 0 prints. It returns the sizes that failed validation.
func (c command) measureAll(ctx context.Context, comm *btl.Comm, p plan) (corrupt []int, err error) {
	group, err := bench.NewGroup(comm)
	if err != nil {
		return nil, err
	}
	var heading report.Report
	out := io.Discard
	if comm.Rank() == 0 {
		out = c.stdout
		if heading, err = p.Heading(ctx, group, p.options); err != nil {
			return nil, err
		}
	}
	table := report.NewWriter(out, p.format, p.columns, heading)
	for _, size := range p.sizes {
		row, err := p.Measure(ctx, group, size, p.options)
		if err != nil {
			return nil, err
		}
		if row.Validation == report.Fail {
			corrupt = append(corrupt, size)
		}
		row.LinkPercent = p.LinkPercent(row.Value, heading.Route)
		if err := table.Add(row); err != nil {
			return nil, err
		}
	}
	return corrupt, table.Close()
}
