package idle

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gobtl/gobtl/internal/mem"
)

// A Lock is a mutex whose holder can tell that others want it, so that it may
// be held while spinning.
type Lock struct {
	sync.Mutex
	waiting atomic.Int32
}

// Lock takes the lock.
func (l *Lock) Lock() {
	if !l.TryLock() {
		l.waiting.Add(1)
		l.Mutex.Lock()
		l.waiting.Add(-1)
	}
}

// Wanted reports whether anyone waits for the lock.
func (l *Lock) Wanted() bool { return l.waiting.Load() != 0 }

// Share lets those who wait for the lock have a turn.
func (l *Lock) Share() {
	l.Unlock()
	for i := 0; i < 16 && l.Wanted(); i++ {
		mem.Pause()
	}
	if l.Wanted() {
		runtime.Gosched()
	}
	l.Lock()
}
