package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/pairjob"
	"github.com/gobtl/gobtl/internal/selftest"
)

func selftestCommand() *cobra.Command {
	var options selftest.Options
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Test every port of every host of a job",
		Long: `Test every port of every host with verified data, in rounds of disjoint pairs,
and name the bad ones. Start it with a launcher, on one or more ranks per host.
With none, it starts two ranks on this host.

GOBTL_DEVICES chooses the ports. Hosts with no adapter are tested over tcp, or a
single one over shm. The exit status is 1 if a port is down, bad or suspect.`,
		Example: `  gobtl selftest
  srun -N 32 --mpi=pmi2 gobtl selftest --min-bandwidth 11000 --max-latency 2us
  GOBTL_DEVICES='mlx5_*' mpiexec -n 4 -ppn 1 gobtl selftest --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := options.Check(); err != nil {
				return err
			}
			if !launch.Launched() {
				return startPair(cmd, &relay{out: cmd.ErrOrStderr()})
			}
			return runSelftest(cmd, options, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.Float64Var(&options.MinBandwidth, "min-bandwidth", 0, "fail a pair that moves less than `MB/s` in either direction")
	flags.DurationVar(&options.MaxLatency, "max-latency", 0, "fail a pair whose latency is above a `TIME` such as 2us")
	flags.DurationVar(&options.Time, "time", 100*time.Millisecond, "measure each figure for this `TIME`")
	flags.DurationVar(&options.Timeout, "timeout", 30*time.Second, "fail a pair that is not done within this `TIME`")
	flags.BoolVar(&asJSON, "json", false, "print JSON, with every pair")
	return cmd
}

func runSelftest(cmd *cobra.Command, options selftest.Options, asJSON bool) error {
	var report *selftest.Report
	err := pairjob.Join(cmd.Context(), cmd.ErrOrStderr(), func(ctx context.Context, c *pairjob.Control) (err error) {
		if report, err = selftest.Run(ctx, c, options); report == nil {
			return err
		}
		if asJSON {
			return printJSON(cmd.OutOrStdout(), report)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
		return err
	})
	if err == nil && report != nil && !report.Passed {
		return fmt.Errorf("%d of %d ports failed the test", len(report.Failed()), len(report.Ports))
	}
	return err
}
