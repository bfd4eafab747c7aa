package ibv

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A bell is one descriptor for two causes of waking: the completion channel,
// and what Poll has for the caller beside the completion queues. The device's mu guards it.
type bell struct {
	epoll, event int
	rung         bool
}

func newBell(channel int) (*bell, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	event, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("eventfd", err), unix.Close(epoll))
	}
	b := &bell{epoll: epoll, event: event}
	readable := &unix.EpollEvent{Events: unix.EPOLLIN}
	err = errors.Join(
		unix.SetNonblock(channel, true),
		unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, channel, readable),
		unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, event, readable),
	)
	if err != nil {
		return nil, fmt.Errorf("watch the completion channel: %w", errors.Join(err, b.close()))
	}
	return b, nil
}

func (b *bell) ring() {
	if !b.rung {
		count := [8]byte{1}
		_, err := unix.Write(b.event, count[:])
		b.rung = err == nil
	}
}

func (b *bell) silence() {
	if b.rung {
		var count [8]byte
		_, err := unix.Read(b.event, count[:])
		b.rung = err != nil
	}
}

func (b *bell) close() error { return errors.Join(unix.Close(b.epoll), unix.Close(b.event)) }

// borrow lets the runtime's poller wait on a descriptor that C owns, and makes it non-blocking.
func borrow(descriptor int, name string) (*os.File, error) {
	if err := unix.SetNonblock(descriptor, true); err != nil {
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	duplicate, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", name, err)
	}
	return os.NewFile(uintptr(duplicate), name), nil
}

// whenReadable calls try at once, and again whenever file turns readable, until
// it returns true. It fails if the file is closed or its deadline passes.
func whenReadable(file *os.File, try func() bool) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Read(func(uintptr) bool { return try() })
}

// watch calls read from a goroutine whenever a descriptor of C's turns readable, until stop returns.
func watch(descriptor int, name string, read func()) (stop func() error, err error) {
	file, err := borrow(descriptor, name)
	if err != nil {
		return nil, err
	}
	var watcher sync.WaitGroup
	watcher.Go(func() {
		_ = whenReadable(file, func() bool { // until stop closes the file
			read()
			return false
		})
	})
	return func() error {
		defer watcher.Wait()
		return file.Close()
	}, nil
}
