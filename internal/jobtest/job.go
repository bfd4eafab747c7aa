package jobtest

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/launch/spawn"
)

const (
	defaultLimit = 30 * time.Second
	// stackTime is how long the ranks of an overdue job get to print their stacks.
	stackTime = 2 * time.Second
)

// A Spec describes a job on this host.
type Spec struct {
	Program   string // a name given to Main
	Ranks     int
	Env       []string      // NAME=value, on top of this process's environment
	Wrapper   []string      // a command that is given each rank's command line as further arguments
	KeepGoing bool          // a failed rank does not end the others
	Limit     time.Duration // for each Await and Wait, before Scale; 30 s if 0
}

// A Job is a started Spec. Its methods are called from the test's goroutine.
type Job struct {
	t      testing.TB
	limit  time.Duration
	pids   []int
	output transcript
	ended  chan struct{}
	err    error // set before ended is closed
}

// Start returns once every rank's process exists. None outlives the test.
func Start(t testing.TB, spec Spec) *Job {
	t.Helper()
	args, env := Command(t, spec.Program)
	args = slices.Concat(spec.Wrapper, args)
	j := &Job{t: t, limit: Scale(cmp.Or(spec.Limit, defaultLimit)), ended: make(chan struct{})}
	j.output.grown = make(chan struct{})
	ctx, cancel := context.WithCancel(context.Background())
	pids := make(chan int, spec.Ranks)
	go func() {
		defer close(j.ended)
		defer close(pids)
		j.err = spawn.Run(ctx, spawn.Job{
			Ranks: spec.Ranks, Program: args[0], Args: args[1:], Env: append(env, spec.Env...), KeepGoing: spec.KeepGoing,
			Stdout: &j.output, Stderr: &j.output, Started: func(_, pid int) { pids <- pid },
		})
	}()
	t.Cleanup(func() {
		cancel()
		<-j.ended
	})
	for range spec.Ranks {
		pid, ok := <-pids
		if !ok {
			t.Fatalf("start %s: %v", spec.Program, j.err)
		}
		j.pids = append(j.pids, pid)
	}
	return j
}

// Run starts a job and requires that it succeeds.
func Run(t testing.TB, spec Spec) *Job {
	t.Helper()
	j := Start(t, spec)
	j.RequireSuccess()
	return j
}

// PID returns a rank's process id.
func (j *Job) PID(rank int) int { return j.pids[rank] }

// Signal sends a signal to a rank, which must still be there.
func (j *Job) Signal(rank int, signal syscall.Signal) {
	j.t.Helper()
	require.NoError(j.t, syscall.Kill(j.pids[rank], signal), "signal rank %d; the output is:\n%s", rank, j.Output())
}

// Output returns what the ranks have written so far, to either stream.
func (j *Job) Output() string {
	text, _ := j.output.read()
	return text
}

// Stats returns what GOBTL_STATS=1 has printed so far.
func (j *Job) Stats() []btl.Stats { return ParseStats(j.t, j.Output()) }

// Await waits until the output matches a regular expression, in which ^ and $
// match at lines. It returns the first match, followed by its groups.
func (j *Job) Await(pattern string) []string {
	j.t.Helper()
	return j.AwaitN(1, pattern)[0]
}

// AwaitN is like Await, but waits for n matches.
func (j *Job) AwaitN(n int, pattern string) [][]string {
	j.t.Helper()
	expression, overdue := regexp.MustCompile("(?m)"+pattern), time.After(j.limit)
	for ended := false; ; {
		text, grown := j.output.read()
		if matches := expression.FindAllStringSubmatch(text, n); len(matches) == n {
			return matches
		} else if ended {
			j.t.Fatalf("the job ended (%v) with %d of %d matches of %q:\n%s", j.err, len(matches), n, pattern, text)
		}
		select {
		case <-grown:
		case <-j.ended:
			ended = true
		case <-overdue:
			j.failOverdue("output " + pattern)
		}
	}
}

// Wait returns the job's outcome: nil, or a *spawn.Failure.
func (j *Job) Wait() error {
	j.t.Helper()
	select {
	case <-j.ended:
	case <-time.After(j.limit):
		j.failOverdue("the job to end")
	}
	return j.err
}

// RequireSuccess waits for the job, and ends the test if any rank failed.
func (j *Job) RequireSuccess() {
	j.t.Helper()
	if err := j.Wait(); err != nil {
		j.t.Fatalf("%v:\n%s", err, j.Output())
	}
}

// failOverdue ends the test with the output, and the stacks of the ranks that are left.
func (j *Job) failOverdue(awaited string) {
	j.t.Helper()
	for _, pid := range j.pids {
		// A rank leads its own session, which a process that has reused its id is unlikely to.
		_ = syscall.Kill(-pid, syscall.SIGQUIT)
		_ = syscall.Kill(-pid, syscall.SIGCONT)
	}
	select {
	case <-j.ended:
	case <-time.After(Scale(stackTime)):
	}
	j.t.Fatalf("waited %v for %s:\n%s", j.limit, awaited, j.Output())
}
