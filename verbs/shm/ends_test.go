package shm

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

const (
	patience = time.Minute           // for what must happen
	moment   = 50 * time.Millisecond // for what must not
)

var (
	singleCopy = verbs.Config{SingleCopy: true}
	usual      = verbs.QPConfig{SendDepth: 16, RecvDepth: 16, Gather: 3, Inline: 256, MTU: mtu}
)

func openDevice(t testing.TB, config verbs.Config) *device {
	ports, err := Ports()
	require.NoError(t, err)
	d, err := Open(ports[0], config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d.(*device)
}

func newQP(t testing.TB, d *device) *queuePair {
	q, err := d.NewQP(usual)
	require.NoError(t, err)
	return q.(*queuePair)
}

func connect(t testing.TB, a, b *device) (*queuePair, *queuePair) {
	ofA, ofB := newQP(t, a), newQP(t, b)
	verbstest.Connect(t, ofA, ofB)
	return ofA, ofB
}

func newPair(t testing.TB) (a, b *queuePair) {
	return connect(t, openDevice(t, singleCopy), openDevice(t, singleCopy))
}

func alloc(t testing.TB, q *queuePair, n int) *verbs.Region {
	region, err := q.device.Alloc(n)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, region.Close()) })
	return region
}

func noise(n int, seed byte) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

func postRecv(t testing.TB, q *queuePair, region *verbs.Region) {
	require.NoError(t, q.PostRecv([]verbs.Receive{{Buffer: region.Segment(0, len(region.Bytes))}}))
}

func send(t testing.TB, q *queuePair, message []byte) {
	require.NoError(t, q.Post([]verbs.Work{{Op: verbs.OpSend, Inline: true, Local: []verbs.Segment{{Bytes: message}}}}))
}

func readable(fd int, within time.Duration) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(within.Milliseconds()))
		if err == nil {
			return n > 0
		}
	}
}

// next sleeps until the device has a completion.
func next(t testing.TB, d *device) verbs.Completion {
	defer d.Disarm()
	var out [1]verbs.Completion
	for {
		require.NoError(t, d.Arm())
		if d.Poll(out[:]) > 0 {
			return out[0]
		}
		require.True(t, readable(d.Descriptor(), patience), "no wake-up")
	}
}

// A link joins a test to the copy of itself that runs in a child process.
type link struct {
	*testing.T
	conn  *net.UnixConn
	pid   int       // of the other process
	child *exec.Cmd // nil in the child
}

const childVariable = "SHM_TEST_CHILD"

// split runs inChild in a new process, and inParent in this one.
func split(t *testing.T, inParent, inChild func(link)) {
	if os.Getenv(childVariable) != "" {
		inChild(newLink(t, os.NewFile(3, "link"), os.Getppid()))
		return
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	var output bytes.Buffer
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	child.ExtraFiles = []*os.File{os.NewFile(uintptr(ends[1]), "link")}
	child.Stdout, child.Stderr = &output, &output
	require.NoError(t, child.Start())
	require.NoError(t, child.ExtraFiles[0].Close())

	l := newLink(t, os.NewFile(uintptr(ends[0]), "link"), child.Process.Pid)
	l.child = child
	defer func() {
		_ = l.conn.Close()
		if t.Failed() {
			_ = child.Process.Kill()
		}
		if child.ProcessState == nil {
			assert.NoError(t, child.Wait(), "the child said:\n%s", &output)
		}
	}()
	inParent(l)
}

func newLink(t *testing.T, file *os.File, pid int) link {
	defer file.Close()
	conn, err := net.FileConn(file)
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(5*patience)))
	return link{T: t, conn: conn.(*net.UnixConn), pid: pid}
}

func (l link) kill() {
	require.NoError(l, l.child.Process.Kill())
	require.Error(l, l.child.Wait())
}

// swap gives the other process a place, and returns the one that it gives.
func (l link) swap(own verbs.Remote) verbs.Remote {
	places := []verbs.Remote{own}
	_, err := l.conn.Write(mem.Bytes(places))
	require.NoError(l, err)
	_, err = l.conn.Read(mem.Bytes(places))
	require.NoError(l, err)
	return places[0]
}

// meet returns once both processes have called it.
func (l link) meet() { l.swap(verbs.Remote{}) }

// connect returns a queue pair of a new device, connected to the other process's.
func (l link) connect(config verbs.Config) *queuePair {
	q := newQP(l, openDevice(l, config))
	own := q.Address()
	_, _, err := l.conn.WriteMsgUnix(own.Bytes, unix.UnixRights(int(own.Files[0].Fd()), int(own.Files[1].Fd())), nil)
	require.NoError(l, err)

	theirs, control := verbs.Address{Bytes: make([]byte, len(own.Bytes)), PID: l.pid}, make([]byte, unix.CmsgSpace(2*4))
	_, _, _, _, err = l.conn.ReadMsgUnix(theirs.Bytes, control)
	require.NoError(l, err)
	messages, err := unix.ParseSocketControlMessage(control)
	require.NoError(l, err)
	fds, err := unix.ParseUnixRights(&messages[0])
	require.NoError(l, err)
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "peer")
		defer file.Close()
		theirs.Files = append(theirs.Files, file)
	}
	require.NoError(l, q.Connect(l.Context(), theirs))
	l.meet()
	return q
}

func locate(q *queuePair, buf []byte) verbs.Remote {
	at, _ := q.Locate(buf)
	return at
}
