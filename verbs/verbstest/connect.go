package verbstest

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

// Connect joins two queue pairs of this process. Each must have been created
// with the other device's Locator as its Peer, and one of them as Initiator.
func Connect(t testing.TB, a, b verbs.QP) {
	t.Helper()
	require.NoError(t, connect(t.Context(), a, b, func() {}))
}

// connect runs beforeB ahead of b's call.
func connect(ctx context.Context, a, b verbs.QP, beforeB func()) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ofA, ofB := a.Address(), b.Address()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return connectTo(ctx, a, ofB) })
	group.Go(func() error {
		beforeB()
		return connectTo(ctx, b, ofA)
	})
	return group.Wait()
}

// connectTo delivers an address as a control connection does: as a copy that is gone after Connect.
func connectTo(ctx context.Context, qp verbs.QP, peer verbs.Address) error {
	carried := verbs.Address{Bytes: slices.Clone(peer.Bytes), PID: os.Getpid()}
	defer clear(carried.Bytes)
	for _, file := range peer.Files {
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		duplicate := os.NewFile(uintptr(fd), file.Name())
		defer duplicate.Close()
		carried.Files = append(carried.Files, duplicate)
	}
	return qp.Connect(ctx, carried)
}
