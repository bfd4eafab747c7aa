package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/mattn/go-isatty"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/pairjob"
	"github.com/gobtl/gobtl/internal/tune"
)

type tuneOptions struct {
	output               tune.Output
	quick, progressLines bool
}

func tuneCommand() *cobra.Command {
	var o tuneOptions
	cmd := &cobra.Command{
		Use:   "tune",
		Short: "Measure the best settings for a device, and write a site file",
		Long: `Measure the settings that matter on the device that two ranks use, and write a
commented site file. With no launcher, it starts two ranks on this host.

A value changes only where repeated, alternating runs show a gain beyond the
noise, and no message size gets clearly worse. Settings that GOBTL_* variables
fix are left alone. A run takes about a minute.`,
		Example: `  gobtl tune -o shm.ini
  GOBTL_DEVICES=mlx5_0 srun -N 2 -n 2 --mpi=pmi2 gobtl tune -o site.ini`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.output.Path, "output", "o", "", "write to `FILE`, not to standard output")
	flags.BoolVar(&o.output.Force, "force", false, "replace the file if it exists")
	flags.BoolVar(&o.quick, "quick", false, "take a few seconds, and find only large gains")
	flags.BoolVar(&o.progressLines, "progress-lines", false, "report progress to the parent process")
	flags.Lookup("progress-lines").Hidden = true
	return cmd
}

func (o *tuneOptions) run(cmd *cobra.Command) error {
	stderr := &relay{out: cmd.ErrOrStderr(), bar: barOnTerminal(cmd.ErrOrStderr())}
	if launch.Launched() {
		defer stderr.clearBar()
		return pairjob.Join(cmd.Context(), stderr.out, func(ctx context.Context, c *pairjob.Control) error {
			return o.beRank(ctx, c, cmd.OutOrStdout(), stderr)
		})
	}
	if err := o.checkOutput(); err != nil {
		return err
	}
	if stderr.bar != nil {
		return startPair(cmd, stderr, "--progress-lines")
	}
	return startPair(cmd, stderr)
}

func (o *tuneOptions) checkOutput() error {
	if o.output.Path == "" {
		return nil
	}
	return o.output.Check()
}

func (o *tuneOptions) beRank(ctx context.Context, c *pairjob.Control, stdout io.Writer, stderr *relay) error {
	if c.Rank == 0 {
		if err := o.checkOutput(); err != nil {
			return err
		}
	}
	effort := tune.Thorough
	if o.quick {
		effort = tune.Quick
	}
	text, err := tune.Run(ctx, c, effort, tune.Observer{
		Say: func(finding string) { fmt.Fprintln(stderr, finding) },
		Progress: func(done, total int) {
			if o.progressLines || stderr.bar != nil {
				fmt.Fprintf(stderr, progressLine, done, total)
			}
		},
	})
	if err != nil || c.Rank != 0 {
		return err
	}
	if o.output.Path != "" {
		if err = o.output.Write(text); err == nil {
			fmt.Fprintln(stderr, "Wrote", o.output.Path)
			return nil
		}
	}
	_, printErr := io.WriteString(stdout, text) // also saves the result if the file could not be written
	return errors.Join(err, printErr)
}

func barOnTerminal(out io.Writer) *progressbar.ProgressBar {
	if file, ok := out.(*os.File); !ok || !isatty.IsTerminal(file.Fd()) {
		return nil
	}
	return progressbar.NewOptions(100, progressbar.OptionSetWriter(out), progressbar.OptionSetDescription("Tuning"))
}
