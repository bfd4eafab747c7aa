package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gobtl/gobtl/internal/launch/spawn"
	"github.com/gobtl/gobtl/params"
)

// startPair runs this command line again as two ranks of this host, each on its own core.
func startPair(cmd *cobra.Command, stderr *relay, moreArgs ...string) error {
	if _, err := params.Load(); err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	args := append([]string{cmd.Name()}, moreArgs...)
	cmd.Flags().Visit(func(f *pflag.Flag) { args = append(args, fmt.Sprintf("--%s=%s", f.Name, f.Value)) })
	err = spawn.Run(cmd.Context(), spawn.Job{
		Ranks: 2, Program: program, Args: args, Stdout: cmd.OutOrStdout(), Stderr: stderr,
		Bind: runtime.NumCPU() >= 2, ForwardSignals: true,
	})
	stderr.clearBar()
	if failure, ok := errors.AsType[*spawn.Failure](err); ok && failure.ExitCode() == 1 && stderr.complaint != "" {
		return errors.New(stderr.complaint)
	}
	return err
}

// progressLine is how a rank, whose output is a pipe, moves its parent's bar.
const progressLine = "progress: %d of %d\n"

// A relay takes whole lines from the standard error of ranks. It keeps the first
// rank's error for the parent to report as its own, and passes the rest on.
type relay struct {
	out       io.Writer
	bar       *progressbar.ProgressBar // nil unless out is a terminal
	complaint string
}

func (r *relay) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		var done, total int
		if complaint, ok := strings.CutPrefix(line, "gobtl: "); ok {
			r.complaint = cmp.Or(r.complaint, strings.TrimSpace(complaint))
		} else if r.complaint != "" && strings.HasPrefix(line, " ") {
			r.complaint += "\n" + strings.TrimSuffix(line, "\n") // its details
		} else if _, err := fmt.Sscanf(line, progressLine, &done, &total); err == nil && r.bar != nil {
			_ = r.bar.Set(100 * done / total)
		} else {
			r.clearBar()
			if _, err := io.WriteString(r.out, line); err != nil {
				return 0, err
			}
		}
	}
	return len(lines), nil
}

func (r *relay) clearBar() {
	if r.bar != nil {
		_ = r.bar.Clear()
	}
}
