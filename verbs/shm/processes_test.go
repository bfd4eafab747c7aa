package shm

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

func TestTwoProcessesWakeEachOther(t *testing.T) {
	play := func(l link) {
		q := l.connect(singleCopy)
		inbox := alloc(l, q, 256)
		postRecv(l, q, inbox)
		l.meet()
		for round := range 2000 {
			message := noise(round%257, byte(round))
			if serves := round%2 == 0; serves == (l.child != nil) {
				send(l, q, message)
				continue
			}
			done := next(l, q.device)
			require.NoError(l, done.Err)
			require.Equal(l, message, inbox.Bytes[:done.Bytes])
			postRecv(l, q, inbox)
		}
		l.meet()
	}
	split(t, play, play)
}

func TestTwoProcessesCopy(t *testing.T) {
	const size = maxStep + 12345
	both := func(l link) {
		q := l.connect(singleCopy)
		for _, own := range [][]byte{make([]byte, size), alloc(l, q, size).Bytes} {
			copy(own, noise(size, byte(os.Getpid())))
			theirs := l.swap(locate(q, own))
			require.True(l, q.Reaches(theirs))
			got := make([]byte, size)
			require.NoError(l, q.Read([]verbs.Span{{Local: got, Remote: theirs}}))
			require.True(l, bytes.Equal(noise(size, byte(l.pid)), got))
			l.meet()

			require.NoError(l, q.Write([]verbs.Span{{Local: noise(size, byte(l.pid+7)), Remote: theirs}}))
			l.meet()
			require.True(l, bytes.Equal(noise(size, byte(os.Getpid()+7)), own))
		}
	}
	split(t, both, both)
}

func TestCloseStopsACopyingPeer(t *testing.T) {
	const size, rounds = 3 * maxStep, 6
	split(t, func(l link) {
		for round := range rounds {
			q := l.connect(singleCopy)
			target := make([]byte, size)
			if round%2 == 1 {
				target = alloc(l, q, size).Bytes
			}
			l.swap(locate(q, target))
			l.meet()
			time.Sleep(time.Duration(round) * 300 * time.Microsecond)
			require.NoError(l, q.Close())
			for i := size - 1; i >= 0; i -= 4096 { // against the peer's direction, so as to cross a copy in progress
				clear(target[i-4095 : i+1])
			}
			l.meet()
			require.True(l, isZero(target), "the peer wrote after Close")
		}
	}, func(l link) {
		for range rounds {
			q := l.connect(singleCopy)
			spans := []verbs.Span{{Local: bytes.Repeat([]byte{1}, size), Remote: l.swap(verbs.Remote{})}}
			require.NoError(l, q.Write(spans))
			l.meet()
			for q.Write(spans) == nil {
				continue
			}
			require.ErrorIs(l, q.Read(spans), errPeerGone)
			l.meet()
		}
	})
}

func TestCloseWaitsForACopierUntilItDies(t *testing.T) {
	split(t, func(l link) {
		q := l.connect(singleCopy)
		l.meet()
		closed := make(chan error, 1)
		go func() { closed <- q.Close() }()
		time.Sleep(moment)
		require.Empty(l, closed)
		l.kill()
		require.NoError(l, <-closed)
	}, func(l link) {
		require.True(l, l.connect(singleCopy).beginCopy())
		l.meet()
		time.Sleep(patience)
	})
}

func TestDeadPeer(t *testing.T) {
	split(t, func(l link) {
		q := l.connect(singleCopy)
		theirs := l.swap(verbs.Remote{})
		require.True(l, q.Reaches(theirs))
		l.kill()

		send(l, q, []byte("into the void"))
		assert.Zero(l, q.device.Poll(make([]verbs.Completion, 1)), "a send to the dead is no error")
		assert.ErrorIs(l, q.Read([]verbs.Span{{Local: make([]byte, 8), Remote: theirs}}), errPeerGone)

		// Another process may have its id by now.
		time.Sleep(2 * trustPIDFor)
		q.peer.process.pid = os.Getpid()
		bystander := make([]byte, 8)
		assert.ErrorIs(l, q.Write([]verbs.Span{{Local: noise(8, 1), Remote: locate(q, bystander)}}), errPeerGone)
		assert.True(l, isZero(bystander))
	}, func(l link) {
		q := l.connect(singleCopy)
		postRecv(l, q, alloc(l, q, 64))
		require.NoError(l, q.device.Arm())
		l.swap(locate(q, make([]byte, 8)))
		time.Sleep(patience)
	})
}

// denyProcessCopies makes process_vm_readv and process_vm_writev fail in this process, as a container does.
func denyProcessCopies(t testing.TB, errno unix.Errno) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(fromPeer), Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(toPeer), Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	_, _, failure := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	require.Zero(t, failure)
}

// offerBothKinds lets the child read a place outside the arena and one inside.
func offerBothKinds(l link) {
	q := l.connect(singleCopy)
	private, shared := noise(100, 1), alloc(l, q, 100)
	copy(shared.Bytes, private)
	l.swap(locate(q, private))
	l.swap(shared.Start)
	l.meet()
	runtime.KeepAlive(private)
}

func requireOnlySharedWorks(l link, q *queuePair, private, shared verbs.Remote, log *strings.Builder) {
	got := make([]byte, 100)
	for range 2 {
		assert.Error(l, q.Read([]verbs.Span{{Local: got, Remote: private}}))
		assert.False(l, q.Reaches(private))
	}
	assert.True(l, q.Reaches(shared))
	assert.NoError(l, q.Read([]verbs.Span{{Local: got, Remote: shared}}))
	assert.Equal(l, noise(100, 1), got)
	assert.Equal(l, 1, strings.Count(log.String(), "\n"))
	assert.Contains(l, log.String(), `"level":"info"`)
	l.meet()
}

func TestSingleCopyDeniedFromTheStart(t *testing.T) {
	split(t, offerBothKinds, func(l link) {
		denyProcessCopies(l, unix.ENOSYS)
		var log strings.Builder
		q := l.connect(verbs.Config{SingleCopy: true, Log: zerolog.New(&log)})
		_, err := q.device.Register(make([]byte, 8), verbs.Target)
		assert.ErrorIs(l, err, verbs.ErrResources)
		assert.ErrorIs(l, err, unix.ENOSYS)
		requireOnlySharedWorks(l, q, l.swap(verbs.Remote{}), l.swap(verbs.Remote{}), &log)
	})
}

func TestSingleCopyDeniedLater(t *testing.T) {
	split(t, offerBothKinds, func(l link) {
		var log strings.Builder
		q := l.connect(verbs.Config{SingleCopy: true, Log: zerolog.New(&log)})
		private, shared := l.swap(verbs.Remote{}), l.swap(verbs.Remote{})
		require.True(l, q.Reaches(private))
		denyProcessCopies(l, unix.EPERM)
		requireOnlySharedWorks(l, q, private, shared, &log)
	})
}

func TestErrorsNameTheLimit(t *testing.T) {
	split(t, func(link) {}, func(l link) {
		under := func(resource int, limit uint64, try func() error) error {
			var old unix.Rlimit
			require.NoError(l, unix.Getrlimit(resource, &old))
			require.NoError(l, unix.Setrlimit(resource, &unix.Rlimit{Cur: limit, Max: old.Max}))
			defer func() { require.NoError(l, unix.Setrlimit(resource, &old)) }()
			return try()
		}
		d := openDevice(l, singleCopy)
		a, b := newQP(l, d), newQP(l, d)
		open := func() error { _, err := Open(d.port, singleCopy); return err }
		grow := func() error { _, err := d.Alloc(512 << 20); return err }

		assert.ErrorContains(l, under(unix.RLIMIT_NOFILE, 3, open), "is 3; raise it with ulimit -n")
		assert.ErrorContains(l, under(unix.RLIMIT_NOFILE, 3, func() error { return a.Connect(l.Context(), b.Address()) }), "ulimit -n")
		assert.ErrorContains(l, under(unix.RLIMIT_FSIZE, 64<<20, grow), "ulimit -f")

		statm, err := os.ReadFile("/proc/self/statm")
		require.NoError(l, err)
		pages, err := strconv.Atoi(strings.Fields(string(statm))[0])
		require.NoError(l, err)
		err = under(unix.RLIMIT_AS, uint64(pages*os.Getpagesize()+400<<20), grow)
		assert.ErrorContains(l, err, "ulimit -v")
		assert.ErrorIs(l, err, verbs.ErrResources)
		assert.NoError(l, grow(), "a refusal leaves the arena usable")
	})
}

func TestCommonAncestorIsAboveWrappers(t *testing.T) {
	// Each shell starts the next as its child, and the innermost reports its id.
	wrapped := func(depth int) int {
		command := exec.Command("sh", "-c", `if [ $1 -gt 0 ]; then sh -c "$0" "$0" $(($1-1)); else echo $$; read line; fi; exit 0`)
		command.Args = append(command.Args, command.Args[2], strconv.Itoa(depth))
		in, err := command.StdinPipe()
		require.NoError(t, err)
		out, err := command.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, command.Start())
		t.Cleanup(func() {
			assert.NoError(t, in.Close())
			assert.NoError(t, command.Wait())
		})
		line := make([]byte, 16)
		n, err := out.Read(line)
		require.NoError(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(line[:n])))
		require.NoError(t, err)
		return pid
	}
	pid, generation := commonAncestor(wrapped(1), wrapped(2))
	assert.Equal(t, []int{os.Getpid(), 2}, []int{pid, generation})

	pid, _ = commonAncestor(wrapped(maxGenerations), wrapped(0))
	assert.Zero(t, pid, "too far up")
	pid, _ = commonAncestor(os.Getpid(), 1)
	assert.Zero(t, pid, "never init")
}
