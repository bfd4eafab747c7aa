// Package spawn starts the ranks of a job on this host and serves them PMI-1.
package spawn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/launch"
)

// MaxRanks is the largest job that Run starts.
const MaxRanks = 4096

const (
	// lingerTime is how long output is awaited from processes that the ranks left behind.
	lingerTime = time.Second

	// statusTime is how long a rank that hangs up has to exit, so that the
	// others can be told its status.
	statusTime = 100 * time.Millisecond
)

// A Job is a program to run as several ranks.
type Job struct {
	Ranks   int
	Program string
	Args    []string
	Env     []string // NAME=value, on top of this process's environment

	Stdin          io.Reader // read by rank 0 alone; unless it is a file, it must come to an end
	Stdout, Stderr io.Writer // get whole lines, one write at a time; nil discards

	KeepGoing      bool // a failed rank does not end the others
	Bind           bool // each rank gets one CPU, on a core of its own while there are enough
	ForwardSignals bool // signals to this process go to the ranks instead

	Started func(rank, pid int) // if set, called for each rank in turn
}

// Run starts the ranks and returns once all have ended. If any fails, the
// error is a *Failure. If ctx ends first, the ranks are ended and the error
// is its cause. No rank outlives this process.
func Run(ctx context.Context, job Job) error {
	if job.Ranks < 1 || job.Ranks > MaxRanks {
		return fmt.Errorf("cannot start %d ranks: a job on one host has from 1 to %d", job.Ranks, MaxRanks)
	}
	// The parent-death signal and the CPU binding both come from the starting thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	r := &run{Job: job, board: launch.NewBoard(job.Ranks), exits: make(chan Exit, job.Ranks)}
	r.stdout, r.stderr = newStreams(job.Stdout, job.Stderr)
	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	signals, stopSignals := catchSignals(job.ForwardSignals)
	defer stopSignals()

	if err := r.startAll(ctx); err != nil {
		r.abort(err)
	}
	failed := r.supervise(ctx, signals)
	stopSignals()
	r.finish()
	if len(failed) > 0 {
		return newFailure(failed)
	}
	return context.Cause(ctx)
}

// A run is a job in progress.
type run struct {
	Job
	board          *launch.Board
	stdout, stderr *stream
	abort          context.CancelCauseFunc

	processes       []*process
	exits           chan Exit
	relays, servers sync.WaitGroup
}

func (r *run) startAll(ctx context.Context) (err error) {
	pin := func(int) error { return nil }
	if r.Bind {
		cpus, bindErr := newBinder()
		if bindErr != nil {
			return bindErr
		}
		defer func() { err = errors.Join(err, cpus.unpin()) }()
		pin = cpus.pin
	}
	for rank := 0; rank < r.Ranks && ctx.Err() == nil; rank++ {
		if err := pin(rank); err != nil {
			return fmt.Errorf("bind rank %d: %w", rank, err)
		}
		p, err := startProcess(r.Job, rank)
		if err != nil {
			return fmt.Errorf("start rank %d: %w", rank, err)
		}
		r.processes = append(r.processes, p)
		r.attend(ctx, p)
		if r.Started != nil {
			r.Started(rank, p.cmd.Process.Pid)
		}
	}
	return nil
}

// attend starts the goroutines that look after one rank.
func (r *run) attend(ctx context.Context, p *process) {
	r.relays.Go(func() { r.checkOutput(r.stdout.relay(p.rank, p.stdout)) })
	r.relays.Go(func() { r.checkOutput(r.stderr.relay(p.rank, p.stderr)) })

	exited := make(chan struct{})
	r.servers.Go(func() {
		exit := p.wait()
		r.exits <- exit
		r.board.Leave(errors.New(exit.String()))
		close(exited)
	})
	r.servers.Go(func() {
		(&session{rank: p.rank, board: r.board}).serve(ctx, p.pmi)
		p.pmi.Close()
		select {
		case <-exited:
		case <-time.After(statusTime):
			r.board.Leave(fmt.Errorf("rank %d has left the job", p.rank))
		}
	})
}

func (r *run) checkOutput(err error) {
	if err != nil {
		r.abort(fmt.Errorf("pass on the ranks' output: %w", err))
	}
}

// finish collects the last output, then ends whatever the ranks left behind.
func (r *run) finish() {
	deadline := time.Now().Add(lingerTime)
	for _, p := range r.processes {
		r.checkOutput(errors.Join(p.stdout.SetReadDeadline(deadline), p.stderr.SetReadDeadline(deadline)))
	}
	r.relays.Wait()
	for _, p := range r.processes {
		p.close()
	}
	r.servers.Wait()
	r.checkOutput(r.stderr.endLine())
}
