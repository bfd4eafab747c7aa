package idle

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
)

// The commands of membarrier(2).
const (
	privateExpedited         = 1 << 3
	registerPrivateExpedited = 1 << 4
)

// A processFence makes every running thread of the process execute a memory fence.
type processFence struct {
	once        sync.Once
	registering sync.Mutex
	ready       atomic.Bool
}

var fence processFence

// isReady reports whether run can be used. Registering takes the kernel some
// milliseconds, so the first call only starts that. The race detector would not
// understand the fence, and a container may deny it.
func (f *processFence) isReady() bool {
	f.once.Do(func() {
		f.registering.Lock()
		go func() {
			defer f.registering.Unlock()
			f.ready.Store(!mem.Race && membarrier(registerPrivateExpedited))
		}()
	})
	return f.ready.Load()
}

func (f *processFence) run() {
	if !membarrier(privateExpedited) {
		// A seccomp filter has come since. No processor holds a store back for this long.
		f.ready.Store(false)
		time.Sleep(10 * time.Millisecond)
	}
}

// settle returns once no goroutine is registering.
func (f *processFence) settle() {
	f.registering.Lock()
	defer f.registering.Unlock()
}

func membarrier(command uintptr) (ok bool) {
	_, _, errno := unix.Syscall(unix.SYS_MEMBARRIER, command, 0, 0)
	return errno == 0
}
