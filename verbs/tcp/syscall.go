package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
)

// These calls never block, so they skip the scheduler. Every pointer that they
// pass is held in a Go variable until they return.

const maxVector = 64

// A vector lists the buffers of one system call.
type vector struct {
	parts [maxVector]unix.Iovec
	count int
	bytes int
}

func (v *vector) room() int { return maxVector - v.count }

func (v *vector) add(b []byte) {
	if len(b) > 0 {
		v.parts[v.count] = unix.Iovec{Base: &b[0], Len: uint64(len(b))}
		v.count++
		v.bytes += len(b)
	}
}

// send writes what the socket takes and empties v. A full socket gives EAGAIN.
func (v *vector) send(fd int) (int, unix.Errno) {
	mem.ShowOrder()
	return v.transfer(fd, unix.SYS_SENDTO, unix.SYS_SENDMSG)
}

// receive reads what the socket has and empties v. An empty socket gives EAGAIN.
func (v *vector) receive(fd int) (int, unix.Errno) {
	n, errno := v.transfer(fd, unix.SYS_RECVFROM, unix.SYS_RECVMSG)
	mem.ShowOrder()
	return n, errno
}

func (v *vector) transfer(fd int, one, many uintptr) (int, unix.Errno) {
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	var n uintptr
	var errno unix.Errno
	if v.count == 1 { // spares the kernel a copy of the list
		n, _, errno = unix.RawSyscall6(one, uintptr(fd), uintptr(unsafe.Pointer(v.parts[0].Base)), uintptr(v.bytes), flags, 0, 0)
	} else {
		message := unix.Msghdr{Iov: &v.parts[0], Iovlen: uint64(v.count)}
		n, _, errno = unix.RawSyscall(many, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags)
	}
	clear(v.parts[:v.count])
	v.count, v.bytes = 0, 0
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// ready returns the events that an epoll set has now.
func ready(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return events[:n]
}
