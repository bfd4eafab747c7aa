package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/params"
)

func paramsCheckCommand() *cobra.Command {
	var asJSON, strict bool
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Report every problem in a site's files",
		Long: `Report every problem in a site's files, taken in the order that a job reads them.

An error would stop a job, and makes the exit status 1. A job would print each
warning and go on. A note marks something legal that may not do what was meant.`,
		Example: `  gobtl params check /etc/gobtl/device-params.ini
  gobtl params check --strict site.ini rack7.ini`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return errors.New("name the files to check, as in: gobtl params check site.ini")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, files []string) error {
			problems := params.Check(files...)
			counts := make(map[params.Severity]int)
			for _, problem := range problems {
				counts[problem.Severity]++
				if !asJSON {
					fmt.Fprintf(cmd.OutOrStdout(), "%s: %v\n", problem.Severity, problem)
				}
			}
			if asJSON {
				if err := printJSON(cmd.OutOrStdout(), append([]params.Problem{}, problems...)); err != nil {
					return err
				}
			}
			summary := fmt.Sprintf("errors: %d, warnings: %d, notes: %d", counts[params.Error], counts[params.Warning], counts[params.Note])
			if counts[params.Error] > 0 || strict && counts[params.Warning] > 0 {
				return fmt.Errorf("the check failed (%s)", summary)
			}
			if !asJSON {
				fmt.Fprintf(cmd.OutOrStdout(), "ok (%s)\n", summary)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the problems as JSON")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with status 1 on warnings too")
	return cmd
}
