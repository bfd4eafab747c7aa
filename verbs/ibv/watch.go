package ibv

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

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
