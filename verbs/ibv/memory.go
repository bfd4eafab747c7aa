package ibv

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

const targetAccess = sys.AccessLocalWrite | sys.AccessRemoteWrite | sys.AccessRemoteRead

func (d *device) Alloc(n int) (*verbs.Region, error) {
	if n == 0 {
		return d.Register(nil, verbs.Target)
	}
	buf, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, d.wrap(fmt.Sprintf("allocate %d bytes", n), refusal(err, unix.ENOMEM))
	}
	// Before Linux 5.9, a fork leaves the adapter with the child's copy of a page.
	if err := unix.Madvise(buf, unix.MADV_DONTFORK); err != nil {
		return nil, d.wrap("keep memory from child processes", errors.Join(err, unix.Munmap(buf)))
	}
	region, err := d.Register(buf, verbs.Target)
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(buf))
	}
	revoke := region.Close
	region.Close = sync.OnceValue(func() error { return errors.Join(revoke(), unix.Munmap(buf)) })
	return region, nil
}

func (d *device) Register(buf []byte, use verbs.Access) (*verbs.Region, error) {
	if len(buf) == 0 { // which drivers refuse, and no work request needs a key for
		return &verbs.Region{Bytes: buf, Close: func() error { return nil }}, nil
	}
	access := 0
	if use == verbs.Target {
		access = targetAccess
	}
	d.setup.RLock()
	defer d.setup.RUnlock()
	if d.closed {
		return nil, d.wrap("register memory", os.ErrClosed)
	}
	pinner := new(runtime.Pinner)
	pinner.Pin(&buf[0])
	mr, err := d.pd.Register(buf, access)
	if err != nil {
		pinner.Unpin()
		return nil, d.wrap(fmt.Sprintf("register %d bytes", len(buf)), refusal(err, unix.ENOMEM, unix.EPERM, unix.EAGAIN))
	}
	d.regions.Store(mr, pinner)
	return &verbs.Region{
		Bytes:    buf,
		LocalKey: verbs.Key(mr.Lkey),
		Start:    verbs.Remote{Addr: uint64(mem.Address(buf)), Key: verbs.Key(mr.Rkey)},
		Close: sync.OnceValue(func() error {
			d.setup.RLock()
			defer d.setup.RUnlock()
			return d.deregister(mr)
		}),
	}, nil
}

// deregister closes mr unless the device's Close has. The caller holds setup.
func (d *device) deregister(mr *sys.MR) error {
	pinner, open := d.regions.LoadAndDelete(mr)
	if !open {
		return nil
	}
	defer pinner.(*runtime.Pinner).Unpin()
	return d.wrap("deregister memory", mr.Close())
}

// refusal marks err with ErrResources and the likely remedy if it is one of shortages.
func refusal(err error, shortages ...unix.Errno) error {
	if errno, _ := errors.AsType[unix.Errno](err); !slices.Contains(shortages, errno) {
		return err
	}
	remedy := "locked memory is not limited, so the limit is the adapter's or the host's"
	if limit := lockable(); limit > 0 {
		remedy = fmt.Sprintf("the locked-memory limit is %d KiB, for queues and buffers together; "+
			"raise it with ulimit -l, or memlock in /etc/security/limits.conf", limit>>10)
	}
	return fmt.Errorf("%w: %w (%s)", verbs.ErrResources, err, remedy)
}

// queueRefusal is refusal for queues, whose size drivers refuse in either way.
// A locked-memory limit of 0 gives EPERM.
func queueRefusal(err error) error { return refusal(err, unix.ENOMEM, unix.EINVAL, unix.EPERM) }

// lockable is how many bytes this process may lock, or 0 if there is no limit.
func lockable() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil || limit.Cur > math.MaxInt || mayExceedLockLimit() {
		return 0
	}
	return max(int(limit.Cur), 1)
}

// mayExceedLockLimit reports whether CAP_IPC_LOCK applies. The kernel does not
// count it inside a user namespace, such as a rootless container's.
func mayExceedLockLimit() bool {
	const initialUserNamespace = "user:[4026531837]" // a constant of the kernel
	if namespace, err := os.Readlink("/proc/self/ns/user"); err == nil && namespace != initialUserNamespace {
		return false
	}
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0
}
