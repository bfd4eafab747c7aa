package spawn

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// graceTime lets the survivors of a failure print their own errors.
	graceTime = time.Second

	// termTime is how long a rank has from SIGTERM to SIGKILL.
	termTime = 2 * time.Second
)

var forwarded = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
}

func catchSignals(wanted bool) (_ <-chan os.Signal, stop func()) {
	signals := make(chan os.Signal, len(forwarded))
	for _, sig := range forwarded {
		if wanted && !signal.Ignored(sig) { // nohup must go on working
			signal.Notify(signals, sig)
		}
	}
	return signals, func() { signal.Stop(signals) }
}

// supervise waits for every rank, and returns those that failed by themselves.
func (r *run) supervise(ctx context.Context, signals <-chan os.Signal) (failed []Exit) {
	var (
		cancelled           = ctx.Done()
		termAt, killAt      <-chan time.Time
		ending, interrupted bool
	)
	terminate := func() {
		ending, cancelled, termAt, killAt = true, nil, nil, time.After(termTime)
		r.signalAll(syscall.SIGTERM)
	}
	for running := len(r.processes); running > 0; {
		select {
		case exit := <-r.exits:
			running--
			r.processes[exit.Rank].reaped = true
			if exit.Status == 0 || ending || ctx.Err() != nil {
				continue
			}
			failed = append(failed, exit)
			switch {
			case r.KeepGoing && running > 0:
				notice := fmt.Appendf(nil, "gobtl: %v; the others keep going\n", exit)
				r.relays.Go(func() { r.checkOutput(r.stderr.write(launcherItself, notice)) })
			case termAt == nil:
				termAt = time.After(graceTime)
			}
		case <-cancelled:
			terminate()
		case <-termAt:
			terminate()
		case <-killAt:
			r.signalAll(syscall.SIGKILL)
		case sig := <-signals:
			if sig == syscall.SIGINT {
				if interrupted {
					sig = syscall.SIGKILL // the first Ctrl-C did not end the job
				}
				interrupted = true
			}
			r.forward(sig.(syscall.Signal))
		}
	}
	return failed
}

func (r *run) forward(sig syscall.Signal) {
	if sig != syscall.SIGTSTP {
		r.signalAll(sig)
		return
	}
	// Having no terminal, the ranks would ignore SIGTSTP.
	r.signalAll(syscall.SIGSTOP)
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
}

func (r *run) signalAll(sig syscall.Signal) {
	for _, p := range r.processes {
		p.signal(sig)
	}
}
