package idle

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobtl/gobtl/internal/mem"
)

// biasAfter is how many turns in a row earn a goroutine the bias. Together they
// cost more in locked instructions than it will take to end the bias.
const biasAfter = 1024

// A Lock is a mutex for a message path. Its holder can tell that others want it,
// so that it may be held while spinning. And it is biased towards a goroutine
// that keeps taking it, which then needs no locked instruction: those cost more
// than the rest of a small send, and wait for the stores into the peer's ring.
//
// The favoured goroutine sets inside and then checks revoked, with no fence
// between. Any other takes the mutex, sets revoked, has the kernel fence every
// thread of the process, and waits until inside is clear. So one of the two
// always sees the other's store.
type Lock struct {
	bias    atomic.Pointer[bias] // nil if there is none; changes only under mu, with nobody inside
	waiting atomic.Int32

	mu     sync.Mutex
	last   uintptr // the goroutine that took mu last
	streak int
}

// A bias is never reused, so that a goroutine which has lost one can do no harm through it.
type bias struct {
	goroutine       uintptr
	inside, revoked atomic.Uint64
}

// Lock takes the lock.
func (l *Lock) Lock() {
	me := mem.Goroutine()
	if b := l.bias.Load(); b != nil && b.goroutine == me {
		mem.Publish(&b.inside, 1)
		if b.revoked.Load() == 0 {
			return
		}
		mem.Publish(&b.inside, 0)
	}
	l.lockMutex(me)
}

// Unlock frees the lock, in the goroutine that took it.
func (l *Lock) Unlock() {
	if b := l.bias.Load(); b != nil {
		mem.Publish(&b.inside, 0)
	} else {
		l.mu.Unlock()
	}
}

func (l *Lock) lockMutex(me uintptr) {
	if locked := l.mu.TryLock(); !locked || l.bias.Load() != nil {
		l.waiting.Add(1)
		if !locked {
			l.mu.Lock()
		}
		l.revoke()
		l.waiting.Add(-1)
	}
	if l.last != me {
		l.last, l.streak = me, 0
	}
	if l.streak++; l.streak >= biasAfter && fence.isReady() {
		b := &bias{goroutine: me}
		b.inside.Store(1)
		l.bias.Store(b)
		l.streak = 0
		l.mu.Unlock()
	}
}

func (l *Lock) revoke() {
	b := l.bias.Load()
	if b == nil {
		return
	}
	b.revoked.Store(1)
	fence.run()
	for tries := 0; b.inside.Load() != 0; tries++ {
		if tries < 100 {
			runtime.Gosched()
		} else {
			time.Sleep(10 * time.Microsecond)
		}
	}
	l.bias.Store(nil)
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
