package spawn

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// A process is one rank, with the launcher's ends of its connections.
type process struct {
	rank   int
	cmd    *exec.Cmd
	reaped bool // its id may now be another's

	pmi, stdout, stderr *os.File

	// lifeline is a pipe that is never written. When it closes, as it does when
	// the launcher dies, the kernel kills the rank's process group. That reaches
	// a program behind a wrapper, which the parent-death signal does not.
	lifeline *os.File
}

// startProcess starts a rank as the leader of a new session. A signal then
// reaches all that the rank has started, and Ctrl-C reaches it only once.
func startProcess(job Job, rank int) (_ *process, err error) {
	p := &process{rank: rank, cmd: exec.Command(job.Program, job.Args...)}
	var pmi, stdout, stderr, lifeline *os.File // the rank's ends
	defer func() {
		closeAll(pmi, stdout, stderr, lifeline)
		if err != nil {
			p.close()
		}
	}()
	if p.pmi, pmi, err = socketPair(); err != nil {
		return nil, err
	}
	if p.stdout, stdout, err = os.Pipe(); err != nil {
		return nil, err
	}
	if p.stderr, stderr, err = os.Pipe(); err != nil {
		return nil, err
	}
	if lifeline, p.lifeline, err = os.Pipe(); err != nil {
		return nil, err
	}

	if rank == 0 {
		p.cmd.Stdin = job.Stdin
	}
	p.cmd.Stdout, p.cmd.Stderr = stdout, stderr
	p.cmd.ExtraFiles = []*os.File{pmi, lifeline}
	p.cmd.Env = append(append(os.Environ(), job.Env...), "PMI_FD=3", fmt.Sprint("PMI_RANK=", rank), fmt.Sprint("PMI_SIZE=", job.Ranks))
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	p.cmd.WaitDelay = lingerTime
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	if err := killGroupOnHangUp(lifeline, p.cmd.Process.Pid); err != nil {
		p.signal(syscall.SIGKILL)
		p.wait()
		return nil, err
	}
	return p, nil
}

// socketPair returns an end whose reads Close interrupts, and a blocking one.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	err = unix.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "pmi"), os.NewFile(uintptr(fds[1]), "pmi"), err
}

func killGroupOnHangUp(pipe *os.File, group int) error {
	_, ownerErr := unix.FcntlInt(pipe.Fd(), unix.F_SETOWN, -group)
	_, signalErr := unix.FcntlInt(pipe.Fd(), unix.F_SETSIG, int(unix.SIGKILL))
	_, asyncErr := unix.FcntlInt(pipe.Fd(), unix.F_SETFL, unix.O_ASYNC)
	return errors.Join(ownerErr, signalErr, asyncErr)
}

func (p *process) signal(sig syscall.Signal) {
	if !p.reaped {
		_ = syscall.Kill(-p.cmd.Process.Pid, sig) // it may have just ended
	}
}

func (p *process) wait() Exit {
	_ = p.cmd.Wait() // the status says it all
	return Exit{p.rank, p.cmd.ProcessState.Sys().(syscall.WaitStatus)}
}

func (p *process) close() { closeAll(p.pmi, p.stdout, p.stderr, p.lifeline) }

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}
