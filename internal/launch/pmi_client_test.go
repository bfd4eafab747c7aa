package launch

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/launch/pmi"
)

// A scriptedLauncher is the far end of a client's connection.
type scriptedLauncher struct {
	net.Conn
	requests *bufio.Reader
}

func connect(t *testing.T) (*pmiClient, scriptedLauncher) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	far, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { near.Close(); far.Close() })
	return newPMIClient(near), scriptedLauncher{far, bufio.NewReader(far)}
}

func (l scriptedLauncher) say(t *testing.T, text string) {
	_, err := io.WriteString(l, text)
	require.NoError(t, err)
}

func (l scriptedLauncher) hear(t *testing.T) string {
	line, err := l.requests.ReadString('\n')
	require.NoError(t, err)
	return line
}

func TestALateReplyIsNotTakenForTheNextOne(t *testing.T) {
	c, launcher := connect(t)
	launcher.say(t, "cmd=get_result val")
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := c.Lookup(brief, 1, "address")
	require.ErrorIs(t, err, context.DeadlineExceeded)

	launcher.say(t, "ue=.b2xk\ncmd=get_result rc=0 unknown=1 value=.bmV3\n")
	value, err := c.Lookup(t.Context(), 2, "address")
	require.NoError(t, err)
	assert.Equal(t, "new", string(value))
}

func TestCloseInterruptsALookupAndStillSaysFarewell(t *testing.T) {
	c, launcher := connect(t)
	done := make(chan error)
	go func() { _, err := c.Lookup(t.Context(), 1, "address"); done <- err }()
	launcher.hear(t)
	closed := make(chan error)
	go func() { closed <- c.Close() }()
	require.ErrorIs(t, <-done, errClosed)

	launcher.say(t, "cmd=get_result value=.\ncmd=finalize_ack\n")
	assert.Equal(t, "cmd=finalize\n", launcher.hear(t))
	assert.NoError(t, <-closed)
	assert.NoError(t, c.Close())
	assert.ErrorIs(t, c.Barrier(t.Context()), errClosed)
}

func TestBadReplies(t *testing.T) {
	for reply, want := range map[string]string{
		"cmd=get_result rc=-1 msg=key_not_found\n": "key not found",
		"cmd=get_result rc=1\n":                    "code 1",
		"cmd=barrier_out\n":                        `answered "barrier_out"`,
		"cmd=get_result value=.!!\n":               "base64",
		strings.Repeat("x", 2*pmi.MaxLine):         "a line of over",
		"cmd=get_res":                              "hung up",
	} {
		c, launcher := connect(t)
		launcher.say(t, reply)
		require.NoError(t, launcher.Conn.(*net.TCPConn).CloseWrite())
		_, err := c.Lookup(t.Context(), 1, "address")
		assert.ErrorContains(t, err, want)
	}
}
