// Package command is the command line that all benchmarks share.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/launch/spawn"
	"github.com/gobtl/gobtl/internal/version"
	"github.com/gobtl/gobtl/params"
)

// Exit statuses.
const (
	succeeded = 0
	failed    = 1
	misused   = 2
)

// A command is one process of a benchmark's program.
type command struct {
	bench.Benchmark
	stdout, stderr io.Writer
}

// Run is the whole of a benchmark's program, given the arguments after its
// name. It returns the exit status. With no launcher it starts the running
// executable again, as the ranks.
func Run(b bench.Benchmark, args []string, stdout, stderr io.Writer) int {
	ctx, c := context.Background(), command{b, stdout, stderr}
	f := newFlags(b)
	err := f.parse(args)
	switch {
	case err == nil && f.help:
		return sayOnce(ctx, stdout, f.usage(b), succeeded)
	case err == nil && f.version:
		return sayOnce(ctx, stdout, fmt.Sprintf("%s %s\n", b.Name, version.String()), succeeded)
	}
	var p plan
	if err == nil {
		p, err = f.plan(b)
	}
	if err != nil {
		return sayOnce(ctx, stderr, fmt.Sprintf("%s: %v (see %[1]s --help)\n", b.Name, err), misused)
	}
	if _, err := params.Load(); err != nil {
		return sayOnce(ctx, stderr, fmt.Sprintf("%s: %v\n", b.Name, err), misused)
	}
	if launch.Launched() {
		return c.beRank(ctx, p)
	}
	return c.startRanks(ctx, cmp.Or(p.ranks, 2), args)
}

func (c command) complain(err error) { fmt.Fprintf(c.stderr, "%s: %v\n", c.Name, err) }

func (c command) startRanks(ctx context.Context, ranks int, args []string) int {
	program, err := os.Executable()
	if err == nil {
		err = spawn.Run(ctx, spawn.Job{
			Ranks: ranks, Program: program, Args: args, Stdout: c.stdout, Stderr: c.stderr,
			Bind: ranks <= runtime.NumCPU(), ForwardSignals: true,
		})
	}
	if err == nil {
		return succeeded
	}
	failure, ok := errors.AsType[*spawn.Failure](err)
	if !ok {
		c.complain(err)
		return failed
	}
	// A rank that exited has given its own reason.
	if slices.ContainsFunc(failure.Exits, func(e spawn.Exit) bool { return e.Status.Signaled() }) {
		c.complain(err)
	}
	return failure.ExitCode()
}

// sayOnce prints text and returns status. Under a launcher, only rank 0 and
// ranks with something else to say print, and none exits before they have.
func sayOnce(ctx context.Context, out io.Writer, text string, status int) int {
	const key, patience = "message", 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	job, err := launch.Detect(ctx)
	if err != nil {
		fmt.Fprint(out, text)
		return status
	}
	defer job.Close()
	var said []byte
	if job.Rank() == 0 {
		fmt.Fprint(out, text)
		err = job.Publish(ctx, key, []byte(text))
	}
	if cmp.Or(err, job.Barrier(ctx)) == nil {
		said, _ = job.Lookup(ctx, 0, key) // with no answer, this rank speaks for itself
	}
	if job.Rank() != 0 && string(said) != text {
		fmt.Fprint(out, text)
	}
	return status
}
