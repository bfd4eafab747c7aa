package idle

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// yieldEvery is how long a rank with a core of its own spins between offering it to others.
	yieldEvery = 10 * time.Microsecond
	// An offer that takes longer than taken may have been accepted; longer than hogged, by someone who computes.
	taken  = 2 * time.Microsecond
	hogged = time.Millisecond
	// hogMemory is the longest time to make no offers after one was hogged.
	hogMemory = 50 * time.Millisecond
	// crowdMemory is how many offers follow one that was accepted, before the next is looked at.
	crowdMemory = 16
)

var (
	ranks atomic.Int32 // in this process
	epoch = time.Now()
)

// Now reads the monotonic clock alone, which is half the cost of time.Now.
func Now() time.Duration { return time.Since(epoch) }

// A Spinner paces one rank's polling. It learns from its yields whether the core
// is shared. With other ranks, it yields after every poll, since the awaited one
// may need this core. With a computation, it soon gives up, since the scheduler
// favours a sleeper over a thread that yields.
type Spinner struct {
	limit                   time.Duration
	procs                   int32
	crowd                   int
	switches                int64 // times that the thread had lost its core, at the last look
	lastHogged, hoggedUntil time.Duration

	since, yielded time.Duration // of this spin; since is 0 before its first Continue
}

// NewSpinner returns a spinner that gives up after limit. It is closed after use.
func NewSpinner(limit time.Duration) *Spinner {
	ranks.Add(1)
	return &Spinner{limit: limit, procs: int32(runtime.GOMAXPROCS(0)), lastHogged: -hogMemory}
}

// Close ends the spinner, and leaves no goroutine of this package running.
func (s *Spinner) Close() {
	ranks.Add(-1)
	fence.settle()
}

// Reset starts a spin, or starts it again after progress.
func (s *Spinner) Reset() { s.since = 0 }

// Crowded reports whether Continue should follow every empty poll rather than some dozens.
func (s *Spinner) Crowded() bool { return s.crowd > 0 }

// Continue reports whether to go on spinning, and yields the processor, and the
// lock that guards the spinner, when that is due.
func (s *Spinner) Continue(lock *Lock) bool {
	now := Now()
	if s.since == 0 {
		s.since, s.yielded = now, now
	}
	switch {
	case now-s.since >= s.limit:
		return false
	case !s.Crowded() && now-s.yielded < yieldEvery:
		return true
	case now < s.hoggedUntil:
		return false
	}
	lock.Unlock()
	// With a processor to spare Go runs other goroutines there, and Gosched would only wake its thread.
	between := now
	if ranks.Load() >= s.procs {
		runtime.Gosched()
		between = Now()
	}
	unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	back := Now()
	lock.Lock()
	s.since += max(back-now-taken, 0) // the limit is on this rank's own time
	switch s.yielded = back; {
	case back-between > hogged:
		// Once may have been the kernel's own work.
		if between-s.lastHogged < hogMemory {
			s.crowd, s.hoggedUntil = 0, back+min(hogMemory, 10*(back-between))
		}
		s.lastHogged = max(back, s.hoggedUntil)
	case s.crowd > 1:
		s.crowd--
	case between-now > taken || (s.crowd > 0 || back-between > taken) && s.wasSwitchedOut():
		s.crowd = crowdMemory
	default:
		s.crowd = 0
	}
	return true
}

// wasSwitchedOut tells a yield that let another thread run from a system call that is merely slow.
func (s *Spinner) wasSwitchedOut() bool {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_THREAD, &usage) // cannot fail with these arguments
	before := s.switches
	s.switches = usage.Nivcsw
	return s.switches != before
}
