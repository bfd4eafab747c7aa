package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/internal/launch/spawn"
)

func runCommand() *cobra.Command {
	job := spawn.Job{ForwardSignals: true}
	cmd := &cobra.Command{
		Use:   "run -n N [flags] PROGRAM [ARG...]",
		Short: "Start N ranks of a program on this host",
		Long: `Start N ranks of a program on this host. Flags after PROGRAM belong to it.

Output is passed on line by line, standard input goes to rank 0, and signals go
to every rank. When a rank fails, the others have a second to report it and are
then ended. The exit status is that of the rank that failed.`,
		Example: `  gobtl run -n 4 ./solver --steps 100
  gobtl run -n 2 --bind btl_latency -m 8:8`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || !cmd.Flags().Changed("ranks") {
				return errors.New("run needs a number of ranks and then a program, as in: gobtl run -n 4 ./solver")
			}
			job.Program, job.Args = args[0], args[1:]
			job.Stdin, job.Stdout, job.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
			return spawn.Run(cmd.Context(), job)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.IntVarP(&job.Ranks, "ranks", "n", 0, "start `N` ranks")
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "let the other ranks run on when one fails")
	flags.BoolVar(&job.Bind, "bind", false, "bind each rank to one CPU, on separate cores while there are enough")
	return cmd
}
