// Package bell makes the descriptor on which a device's caller sleeps.
package bell

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A Bell is an epoll set that turns readable when a descriptor in it is ready,
// or when it is rung. The caller locks.
type Bell struct {
	epoll, event int
	rung         bool
}

// New returns a silent bell that watches the given descriptors for input.
func New(watched ...int) (*Bell, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	event, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(epoll))
	}
	b := &Bell{epoll: epoll, event: event}
	for _, fd := range append([]int{event}, watched...) {
		if err := b.Control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	return b, nil
}

// Descriptor is that of the epoll set.
func (b *Bell) Descriptor() int { return b.epoll }

// Control is epoll_ctl on the set. The events of fd carry its number.
func (b *Bell) Control(op, fd int, events uint32) error {
	err := unix.EpollCtl(b.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
	if errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("watch a descriptor: %w (raise fs.epoll.max_user_watches)", err)
	}
	return err
}

// Ring makes the set readable until Silence.
func (b *Bell) Ring() {
	if !b.rung {
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		_, err := unix.Write(b.event, one[:])
		b.rung = err == nil
	}
}

// Silence undoes Ring.
func (b *Bell) Silence() (err error) {
	if b.rung {
		var count [8]byte
		_, err = unix.Read(b.event, count[:])
		b.rung = err != nil
	}
	return err
}

// Close leaves the watched descriptors open.
func (b *Bell) Close() error { return errors.Join(unix.Close(b.epoll), unix.Close(b.event)) }
