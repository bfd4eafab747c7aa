package reach

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// WithDescriptor calls use with the descriptor of a TCP or Unix connection.
func WithDescriptor(conn net.Conn, use func(fd int) error) error {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, use)
}

func control(raw syscall.RawConn, use func(fd int) error) error {
	var used error
	err := raw.Control(func(fd uintptr) { used = use(int(fd)) })
	return errors.Join(err, used)
}

// NameLimit adds the limit and its remedy to an error about running out of
// descriptors, and returns any other as it is.
func NameLimit(err error) error {
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w (%s)", err, limitAdvice(descriptorLimit()))
	case errors.Is(err, unix.ENFILE):
		return fmt.Errorf("%w (the host's limit is reached; raise fs.file-max)", err)
	}
	return err
}

func limitAdvice(limit uint32) string {
	return fmt.Sprintf("the limit on open files, RLIMIT_NOFILE, is %d; raise it with ulimit -n", limit)
}

func descriptorLimit() uint32 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only on bad arguments
	return uint32(limit.Cur)
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}
