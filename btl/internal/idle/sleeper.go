// Package idle is how a rank waits without wasting a processor: spinning while
// that pays, and sleeping on its devices when it does not.
package idle

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Sleeper lets one goroutine sleep in Go's network poller until a descriptor
// turns readable. It hears of each only once per Listen, so that a busy device
// does not keep waking it. Sleep may run beside the other methods.
type Sleeper struct {
	epoll       *os.File
	fd          int
	conn        syscall.RawConn
	descriptors []int
	check       func(uintptr) bool // made once, so that Sleep does not allocate
	events      [8]unix.EpollEvent
	deaf        atomic.Bool // some descriptor has had its one event
	woken       atomic.Bool
}

// NewSleeper returns a sleeper on the given descriptors.
func NewSleeper(descriptors []int) (*Sleeper, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an epoll set: %w", err)
	}
	err = unix.SetNonblock(fd, true) // which is what makes os.NewFile use the poller
	s := &Sleeper{epoll: os.NewFile(uintptr(fd), "devices"), fd: fd, descriptors: descriptors}
	s.check = func(fd uintptr) bool {
		n, err := unix.EpollWait(int(fd), s.events[:], 0)
		return n > 0 || err != nil
	}
	conn, connErr := s.epoll.SyscallConn()
	if err := errors.Join(err, connErr, s.control(unix.EPOLL_CTL_ADD)); err != nil {
		s.Close()
		return nil, fmt.Errorf("watch the devices: %w", err)
	}
	s.conn = conn
	return s, nil
}

func (s *Sleeper) control(op int) error {
	for _, fd := range s.descriptors {
		if err := unix.EpollCtl(s.fd, op, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT}); err != nil {
			return err
		}
	}
	return nil
}

// Listen asks to be woken by the next readable descriptor.
func (s *Sleeper) Listen() error {
	if !s.deaf.Swap(false) {
		return nil
	}
	return s.control(unix.EPOLL_CTL_MOD)
}

// Sleep returns true on a descriptor or Wake, and false on the alarm or Close.
func (s *Sleeper) Sleep() (woken bool) {
	if s.woken.Swap(false) {
		return true
	}
	if s.conn.Read(s.check) != nil {
		return s.woken.Swap(false)
	}
	s.deaf.Store(true)
	return true
}

// Wake ends the current or the next Sleep.
func (s *Sleeper) Wake() {
	s.woken.Store(true)
	s.SetAlarm(time.Unix(1, 0))
}

// SetAlarm ends sleeping at t, or never if t is zero.
func (s *Sleeper) SetAlarm(t time.Time) {
	_ = s.epoll.SetReadDeadline(t) // fails only after Close
}

// Close ends sleeping for good.
func (s *Sleeper) Close() { _ = s.epoll.Close() }
