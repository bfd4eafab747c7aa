package shm

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/verbs"
)

// limitError describes a failed system call, and names the limit behind it if there is one.
func limitError(action string, err error) error {
	switch {
	case errors.Is(err, unix.EFBIG):
		return fmt.Errorf("%s: %w: %w (the limit on a file's bytes is %s; raise it with ulimit -f)",
			action, verbs.ErrResources, err, softLimit(unix.RLIMIT_FSIZE))
	case errors.Is(err, unix.ENOMEM):
		return fmt.Errorf("%s: %w: %w (the limit on bytes of address space is %s; see ulimit -v and the sysctl vm.max_map_count)",
			action, verbs.ErrResources, err, softLimit(unix.RLIMIT_AS))
	}
	return fmt.Errorf("%s: %w", action, reach.NameLimit(err))
}

func softLimit(resource int) string {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // fails only for an unknown resource
	if limit.Cur == unix.RLIM_INFINITY {
		return "unlimited"
	}
	return strconv.FormatUint(limit.Cur, 10)
}

// checkFitsMachine refuses n bytes that could never all be touched. The kernel
// would map them, and kill the process later.
func checkFitsMachine(n int) error {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return fmt.Errorf("read the size of memory: %w", err)
	}
	if total := (info.Totalram + info.Totalswap) * uint64(info.Unit); uint64(n) > total {
		return fmt.Errorf("%w: this machine has %d MiB of memory and swap", verbs.ErrResources, total>>20)
	}
	return nil
}
