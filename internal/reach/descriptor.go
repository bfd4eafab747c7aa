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

// A limitError is a lack of descriptors, with the remedy.
type limitError struct {
	error
	advice string
}

func (e limitError) Error() string { return fmt.Sprintf("%v (%s)", e.error, e.advice) }
func (e limitError) Unwrap() error { return e.error }

// NameLimit adds the limit and its remedy, once, to an error about running out
// of descriptors, and returns any other as it is.
func NameLimit(err error) error {
	switch _, named := errors.AsType[limitError](err); {
	case named:
	case errors.Is(err, unix.EMFILE):
		return limitError{err, limitAdvice(descriptorLimit())}
	case errors.Is(err, unix.ENFILE):
		return limitError{err, "the host's limit is reached; raise fs.file-max or fs.pipe-user-pages-hard"}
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

// OutOfDescriptors reports whether err comes from this process's or this host's limit on open files.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}
