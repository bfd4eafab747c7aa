package verbstest

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

func testNoAllocation(r *rig) {
	if verbs.IsModel(r.a.attrs.Port.Device) {
		r.Skip("a model keeps records of what it checks")
	}
	a, b := r.pair()
	source, inbox, dest := r.a.alloc(2000), r.b.alloc(2000), r.b.register(make([]byte, 2000), verbs.Target)
	receives := []verbs.Receive{{Buffer: whole(inbox)}}
	batch := []verbs.Work{
		{Op: verbs.OpWrite, Local: part(source, 0, 2000), Remote: dest.Start},
		{Op: verbs.OpSend, Local: part(source, 0, 8), Inline: a.Granted().Inline >= 8},
	}
	if r.a.attrs.Immediate {
		receives = append(receives, receives[0])
		batch = append(batch, verbs.Work{Op: verbs.OpWriteImm, Local: part(source, 0, 2000), Remote: inbox.Start})
	}
	batch = append(batch, verbs.Work{Op: verbs.OpRead, Signal: true, Local: part(source, 0, 8), Remote: dest.Start})

	var failure error
	var pending int
	out := make([]verbs.Completion, 4)
	done := func() bool {
		for _, s := range [...]*side{r.a, r.b} {
			for _, c := range out[:s.Poll(out)] {
				failure = errors.Join(failure, c.Err)
				pending--
			}
		}
		return pending == 0 || failure != nil
	}
	allocations := testing.AllocsPerRun(100, func() {
		pending = len(receives) + 1
		failure = errors.Join(failure, b.PostRecv(receives), r.b.Arm(), a.Post(batch))
		r.b.Disarm()
		if !await(patience, done) {
			failure = os.ErrDeadlineExceeded
		}
	})
	require.NoError(r, failure)
	require.Zero(r, allocations)
}

func testNothingLeaks(t *testing.T, open func(*testing.T) (a, b verbs.Device)) {
	use := func(t *testing.T) {
		before := descriptors(t)
		r := newRig(t, open)
		r.a.sleep()
		r.run(r.bothWays(usual)...)
		r.a.register(make([]byte, room), verbs.Target)
		r.b.newEnd(usual, nil) // never connected
		if r.b.attrs.SharedDepth > 0 {
			r.pairOf(usual, r.b.sharedQueue(4))
		}
		for _, fd := range descriptors(t) {
			if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && !slices.Contains(before, fd) {
				assert.NotZero(t, flags&unix.FD_CLOEXEC, "a child process would inherit descriptor %d", fd)
			}
		}
	}
	t.Run("First", use) // a system library may set up what it keeps for good

	goroutines, files, mappings := goleak.IgnoreCurrent(), descriptors(t), sharedMappings(t)
	t.Run("Again", use)
	goleak.VerifyNone(t, goroutines)
	assert.Subset(t, files, descriptors(t), "open descriptors")
	assert.Subset(t, mappings, sharedMappings(t), "shared mappings")
}

func descriptors(t *testing.T) (fds []int) {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		require.NoError(t, err)
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil { // not the listing's own
			fds = append(fds, fd)
		}
	}
	return fds
}

func sharedMappings(t *testing.T) []string {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return regexp.MustCompile(`(?m)^\S+ ...s .*$`).FindAllString(string(maps), -1)
}
