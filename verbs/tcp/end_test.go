package tcp

import (
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

var (
	oneHost = verbs.Config{OneHost: true}
	roomy   = verbs.Capacity{SendDepth: 1024, RecvDepth: 1024, Gather: 3, Inline: 1 << 20}
)

// An end is a queue pair of a test.
type end struct {
	*qp
	t testing.TB
}

func openForTest(t testing.TB, config verbs.Config) *device {
	d := open(t, config)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

func newEnd(t testing.TB, d *device, initiator bool) end {
	q, err := d.NewQP(verbs.QPConfig{Capacity: roomy, Initiator: initiator})
	require.NoError(t, err)
	return end{q.(*qp), t}
}

func join(t testing.TB, devA, devB *device) (a, b end) {
	a, b = newEnd(t, devA, true), newEnd(t, devB, false)
	verbstest.Connect(t, a, b)
	return a, b
}

func pair(t testing.TB) (a, b end) { return join(t, openForTest(t, oneHost), openForTest(t, oneHost)) }

// narrow keeps the socket's buffers small, so that large messages block.
func (e end) narrow() {
	require.NoError(e.t, unix.SetsockoptInt(e.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 64<<10))
	require.NoError(e.t, unix.SetsockoptInt(e.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 128<<10))
}

func (e end) post(batch ...verbs.Work) { require.NoError(e.t, e.Post(batch)) }

// expect posts a receive and returns its buffer.
func (e end) expect(n int) []byte {
	buffer := make([]byte, n)
	require.NoError(e.t, e.PostRecv([]verbs.Receive{{Buffer: verbs.Segment{Bytes: buffer}}}))
	return buffer
}

func (e end) target(buf []byte) *verbs.Region {
	region, err := e.dev.Register(buf, verbs.Target)
	require.NoError(e.t, err)
	return region
}

// next polls e's device alone until something completes.
func (e end) next() verbs.Completion {
	e.t.Helper()
	var out [1]verbs.Completion
	for deadline := time.Now().Add(patience); e.dev.Poll(out[:]) == 0; runtime.Gosched() {
		require.True(e.t, time.Now().Before(deadline), "nothing completes")
	}
	return out[0]
}

func (e end) awaitRecv(n int) {
	e.t.Helper()
	require.Equal(e.t, verbs.Completion{Op: verbs.OpRecv, Bytes: n}, e.next())
}

func (e end) awaitFailure(cause string) {
	e.t.Helper()
	c := e.next()
	require.Equal(e.t, verbs.OpEvent, c.Op)
	require.ErrorContains(e.t, c.Err, cause)
}

func (e end) held() int {
	e.dev.mu.Lock()
	defer e.dev.mu.Unlock()
	return e.out.unsent()
}

func gather(parts ...[]byte) (list []verbs.Segment) {
	for _, part := range parts {
		list = append(list, verbs.Segment{Bytes: part})
	}
	return list
}

func inline(parts ...[]byte) verbs.Work {
	return verbs.Work{Op: verbs.OpSend, Inline: true, Local: gather(parts...)}
}

func noise(seed, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(data) // never fails
	return data
}
