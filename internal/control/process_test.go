package control

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/launch/spawn"
)

// runAsPair runs the calling test again in two processes.
func runAsPair(t *testing.T) {
	var output strings.Builder
	job := spawn.Job{Ranks: 2, Program: os.Args[0], Args: []string{"-test.run=^" + t.Name() + "$", "-test.timeout=1m"}, Stdout: &output, Stderr: &output}
	require.NoError(t, spawn.Run(t.Context(), job), &output)
}

// A member is this process as a rank of a job.
type member struct {
	*Network
	t *testing.T
}

func joinAsRank(t *testing.T, o Options) member {
	x, err := launch.Detect(t.Context())
	require.NoError(t, err)
	n, err := Join(t.Context(), x, o)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, n.Close())
		assert.NoError(t, x.Close())
	})
	return member{n, t}
}

func (m member) meet() { require.NoError(m.t, m.exchange.Barrier(m.t.Context())) }

// link connects rank 0 to rank 1.
func (m member) link() (c *Conn) {
	var err error
	if m.rank == 0 {
		c, err = m.Dial(m.t.Context(), 1)
	} else {
		c, err = m.Accept()
	}
	require.NoError(m.t, err)
	m.t.Cleanup(func() { assert.NoError(m.t, c.Close()) })
	return c
}

// exhaust takes every descriptor that this process may have.
func exhaust(t *testing.T) (release func()) {
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 60, Max: 60}))
	var taken []int
	for fd, err := unix.Dup(1); err == nil; fd, err = unix.Dup(1) {
		taken = append(taken, fd)
	}
	return func() {
		for _, fd := range taken {
			require.NoError(t, unix.Close(fd))
		}
	}
}

func TestOutOfDescriptors(t *testing.T) {
	if !launch.Launched() {
		runAsPair(t)
		return
	}
	namesLimit := func(err error) {
		t.Helper()
		require.ErrorContains(t, err, "RLIMIT_NOFILE, is 60")
		require.NotErrorIs(t, err, ErrGone)
	}
	m := joinAsRank(t, Options{})
	c := m.link()
	if m.rank == 0 {
		require.NoError(t, c.Send(1, os.Stdin))
		m.meet()
		_, err := m.Dial(t.Context(), 1)
		namesLimit(err)
		m.meet()
	} else {
		release := exhaust(t)
		_, _, err := c.Receive[int]()
		namesLimit(err)
		_, err = m.Dial(t.Context(), 0)
		namesLimit(err)
		m.meet()
		_, err = m.Accept()
		namesLimit(err)
		release()
		m.meet()
	}
	require.Equal(t, 1-m.rank, m.link().Rank)
}
