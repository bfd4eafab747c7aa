package control

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/launch"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// joinAll makes a job in this process, with a rank for each version.
func joinAll(t *testing.T, versions ...uint32) []*Network {
	networks := make([]*Network, len(versions))
	var ranks errgroup.Group
	for rank, x := range launch.InProcess(len(versions)) {
		ranks.Go(func() (err error) {
			networks[rank], err = join(t.Context(), x, Options{}, versions[rank])
			return err
		})
	}
	require.NoError(t, ranks.Wait())
	for _, n := range networks {
		t.Cleanup(func() { assert.NoError(t, n.Close()) })
	}
	return networks
}

func connect(t *testing.T, from, to *Network) (dialled, accepted *Conn) {
	dialled, err := from.Dial(t.Context(), to.rank)
	require.NoError(t, err)
	accepted, err = to.Accept()
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, dialled.Close())
		assert.NoError(t, accepted.Close())
	})
	return dialled, accepted
}

func pair(t *testing.T) (a, b *Conn) {
	job := joinAll(t, Version, Version)
	return connect(t, job[0], job[1])
}

func expect[T any](t *testing.T, c *Conn, want T) []*os.File {
	t.Helper()
	got, files, err := c.Receive[T]()
	require.NoError(t, err)
	require.Equal(t, want, got)
	return files
}

func TestJobOnOneHost(t *testing.T) {
	job := joinAll(t, Version, Version, Version)
	joinAll(t, Version, Version, Version, Version) // another job on the host goes unseen
	host, err := os.Hostname()
	require.NoError(t, err)
	require.Equal(t, []int{0, 1, 2}, job[1].Local())
	require.Equal(t, host, job[1].Host())
	require.Len(t, job[1].gates, 1, "no TCP listener")

	a, b := connect(t, job[2], job[1])
	require.Equal(t, []any{1, host, true, os.Getpid()}, []any{a.Rank, a.Host, a.Local, a.PID})
	require.Equal(t, []any{2, host, true, os.Getpid()}, []any{b.Rank, b.Host, b.Local, b.PID})

	_, err = job[0].Dial(t.Context(), 3)
	require.ErrorContains(t, err, "ranks 0 to 2")
}

func TestJoinSaysWhatItAwaited(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := Join(ctx, launch.InProcess(2)[0], Options{})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "wait for all 2 ranks to start")
}

func TestManyDialsAtOnce(t *testing.T) {
	const dials = 200
	job := joinAll(t, Version, Version)
	var diallers errgroup.Group
	for range dials {
		diallers.Go(func() error {
			c, err := job[0].Dial(t.Context(), 1)
			if err != nil {
				return err
			}
			defer c.Close()
			return c.Send("hello")
		})
	}
	require.NoError(t, diallers.Wait())
	for range dials {
		c, err := job[1].Accept()
		require.NoError(t, err)
		expect(t, c, "hello")
		require.NoError(t, c.Close())
	}
}

func TestClosedNetwork(t *testing.T) {
	job := joinAll(t, Version, Version)
	a, b := connect(t, job[0], job[1])
	require.NoError(t, job[1].Close())

	_, err := job[1].Accept()
	require.ErrorIs(t, err, net.ErrClosed)
	_, err = job[1].Dial(t.Context(), 0)
	require.ErrorIs(t, err, net.ErrClosed)
	_, err = job[0].Dial(t.Context(), 1)
	require.ErrorIs(t, err, ErrGone)

	require.NoError(t, a.Send(1))
	expect(t, b, 1)
}

func TestVersionMismatch(t *testing.T) {
	job := joinAll(t, 7, 8)
	_, err := job[0].Dial(t.Context(), 1)
	require.ErrorContains(t, err, "version 8 of the wire protocol and this rank version 7")
	require.NotErrorIs(t, err, ErrGone)
	_, err = job[1].Accept()
	require.ErrorContains(t, err, "from rank 0: the peer speaks version 7")
}

func TestConcurrentSendsStayWhole(t *testing.T) {
	a, b := pair(t)
	long := strings.Repeat("x", 300<<10) // more than a socket holds
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() { assert.NoError(t, a.Send(long, os.Stdin)) })
	}
	for range 4 {
		files := expect(t, b, long)
		require.Len(t, files, 1)
		require.NoError(t, files[0].Close())
	}
	senders.Wait()
	require.ErrorContains(t, a.Send(strings.Repeat("x", maxBody)), "over the limit")
}

func TestFilesStayWithTheirFrame(t *testing.T) {
	a, b := pair(t)
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, a.Send(1))
	require.NoError(t, a.Send(2, w))
	require.NoError(t, a.Send(3))
	require.NoError(t, w.Close())

	require.Empty(t, expect(t, b, 1))
	files := expect(t, b, 2)
	require.Empty(t, expect(t, b, 3))
	flags, err := unix.FcntlInt(files[0].Fd(), unix.F_GETFD, 0)
	require.NoError(t, err)
	require.Equal(t, unix.FD_CLOEXEC, flags)
	_, err = files[0].WriteString("through")
	require.NoError(t, err)
	require.NoError(t, files[0].Close())
	heard, err := io.ReadAll(r)
	require.NoError(t, err)
	require.Equal(t, "through", string(heard))
}

func TestLastWordsArrive(t *testing.T) {
	a, b := pair(t)
	require.NoError(t, b.Send("never read"))
	require.NoError(t, a.Send("goodbye"))
	require.NoError(t, a.Close())
	require.Error(t, b.Send("too late"))
	expect(t, b, "goodbye")
	_, _, err := b.Receive[string]()
	require.ErrorIs(t, err, io.EOF)
}

func TestCloseInterruptsReceive(t *testing.T) {
	a, _ := pair(t)
	time.AfterFunc(10*time.Millisecond, func() { a.Close() })
	_, _, err := a.Receive[int]()
	require.ErrorIs(t, err, net.ErrClosed)
}
