package shm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

// A direction is the system call that copies that way.
type direction uintptr

const (
	fromPeer direction = unix.SYS_PROCESS_VM_READV
	toPeer   direction = unix.SYS_PROCESS_VM_WRITEV
)

func (way direction) verb() string {
	if way == fromPeer {
		return "read"
	}
	return "write"
}

const maxVectors = 64

// vectors are the arguments of one call to process_vm_readv or process_vm_writev.
type vectors struct {
	count  int
	local  [maxVectors]unix.Iovec
	remote [maxVectors]unix.RemoteIovec
}

// fill takes as much of spans as one call should copy, less their first skip bytes.
func (v *vectors) fill(spans []verbs.Span, skip int) {
	v.count = 0
	for i, room := 0, maxStep; i < len(spans) && v.count < maxVectors && room > 0; i, skip = i+1, 0 {
		if n := min(len(spans[i].Local)-skip, room); n > 0 {
			v.local[v.count] = unix.Iovec{Base: &spans[i].Local[skip], Len: uint64(n)}
			v.remote[v.count] = unix.RemoteIovec{Base: uintptr(spans[i].Remote.Addr) + uintptr(skip), Len: n}
			v.count++
			room -= n
		}
	}
}

// call copies at least one byte, or fails. It does not tell the scheduler, which
// would cost more than a small copy and hand the processor away during a large one.
func (v *vectors) call(way direction, pid int) (int, error) {
	n, _, errno := unix.RawSyscall6(uintptr(way), uintptr(pid),
		uintptr(unsafe.Pointer(&v.local)), uintptr(v.count), uintptr(unsafe.Pointer(&v.remote)), uintptr(v.count), 0)
	if errno == 0 && n == 0 {
		errno = unix.EFAULT
	}
	if errno != 0 {
		return 0, os.NewSyscallError("process_vm_"+way.verb()+"v", errno)
	}
	return int(n), nil
}

// probe checks that pid is the process with that identity at that address, and
// that it may be both read and written.
func probe(pid int, address, identity uint64) error {
	var word [8]byte
	var call vectors
	call.fill([]verbs.Span{{Local: word[:], Remote: verbs.Remote{Addr: address}}}, 0)
	if _, err := call.call(fromPeer, pid); err != nil {
		return err
	}
	if binary.NativeEndian.Uint64(word[:]) != identity {
		return fmt.Errorf("process %d is not the peer", pid)
	}
	_, err := call.call(toPeer, pid)
	return err
}

// A process is a peer's memory outside its arena.
type process struct {
	device    *device
	pid       int
	probeOnce func()
	denial    atomic.Pointer[error] // why it cannot be reached, or nil
	seenAlive atomic.Int64          // a time.Duration since loaded
}

var loaded = time.Now()

// trustPIDFor is how long a process id is used without checking that its owner
// lives. The kernel goes through all other ids before it reuses one.
const trustPIDFor = 10 * time.Millisecond

func (p *process) init(d *device, pid int, identityAddress, identity uint64) {
	p.device, p.pid, p.probeOnce = d, pid, func() {}
	if d.noSingleCopy != nil {
		p.denial.Store(&d.noSingleCopy)
		return
	}
	admit(pid)
	switch {
	case identityAddress == 0:
		p.denial.Store(new(errors.New("the peer does without single copy")))
	case pid <= 0:
		p.deny(errors.New("the peer's process id is unknown here"))
	default:
		// The probe waits for first use, since the peer admits this process in its own Connect.
		p.probeOnce = sync.OnceFunc(func() {
			if err := probe(pid, identityAddress, identity); errors.Is(err, unix.ESRCH) {
				p.denial.Store(&errPeerGone)
			} else if err != nil {
				p.deny(err)
			}
		})
	}
}

func (p *process) deny(cause error) {
	p.denial.Store(&cause)
	p.device.tellOfDenial(cause)
}

func (p *process) reachable() bool {
	p.probeOnce()
	return p.denial.Load() == nil
}

// copy makes one system call, and returns the bytes that it copied. The process lives while life is not cut.
func (p *process) copy(way direction, call *vectors, life rope) (int, error) {
	if now := int64(time.Since(loaded)); now-p.seenAlive.Load() > int64(trustPIDFor) {
		if life.cut() {
			return 0, errPeerGone
		}
		p.seenAlive.Store(now)
	}
	if !p.reachable() {
		return 0, fmt.Errorf("only memory from its Alloc can be reached: %w", *p.denial.Load())
	}
	n, err := call.call(way, p.pid)
	switch {
	case err == nil:
	case errors.Is(err, unix.ESRCH):
		err = errPeerGone
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.ENOSYS):
		p.deny(err)
	}
	return n, err
}
