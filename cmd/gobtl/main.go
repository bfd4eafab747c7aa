// Command gobtl starts jobs, and shows, checks and tunes their settings.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/internal/version"
)

func main() {
	os.Exit(execute(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gobtl",
		Short: "Start gobtl jobs, and show, check and tune their settings",
		Example: `  gobtl run -n 4 ./solver
  gobtl info
  gobtl params check site.ini`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		infoCommand(),
		paramsCommand(),
		plotCommand(),
		runCommand(),
		selftestCommand(),
		tuneCommand(),
		versionCommand(),
	)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	return root
}

// An exitCoder is an error that chooses the exit status.
type exitCoder interface {
	error
	ExitCode() int
}

// execute runs one command line and returns its exit status.
func execute(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "gobtl:", err)
	if coder, ok := errors.AsType[exitCoder](err); ok && coder.ExitCode() > 0 {
		return coder.ExitCode()
	}
	return 1
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  gobtl version",
		Args:    cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "gobtl %s %s %s/%s\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
