package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

const (
	victim    = 1           // the rank that a test harms, unless it harms several
	lossLimit = time.Second // from a death to the errors that it causes
	large     = 1 << 20     // a message of this size waits for its receive
)

var (
	programs = map[string]jobtest.Program{}

	// scenarios are the tests that run on every device.
	scenarios = map[string]func(*testing.T, device){}
)

func TestMain(m *testing.M) {
	if jobtest.ProgramName() != "" {
		confine()
		strikeAfter("START")
	}
	jobtest.Main(m, programs)
}

// A device is a value of GOBTL_DEVICES.
type device string

const anyDevice device = "" // the default list

func onHostDevices(t *testing.T, test func(*testing.T, device)) {
	for _, d := range []device{"shm", "tcp", "model:qlogic"} {
		t.Run(string(d), func(t *testing.T) { test(t, d) })
	}
}

func runScenarios(t *testing.T, d device) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { scenario(t, d) })
	}
}

func TestScenarios(t *testing.T) { onHostDevices(t, runScenarios) }

func (d device) spec(program string, ranks int, env ...string) jobtest.Spec {
	env = append(env, "GOBTL_DEVICES="+string(d))
	return jobtest.Spec{Program: program, Ranks: ranks, Env: env, KeepGoing: true, Limit: 20 * time.Second}
}

// set passes a number to a job's programs, which read it with get.
func set[T ~int | ~int64](name string, value T) string {
	return fmt.Sprintf("GOBTL_TEST_%s=%d", name, value)
}

func get(name string) int {
	value, _ := strconv.Atoi(os.Getenv("GOBTL_TEST_" + name))
	return value
}

// strikeAfter has the victim send itself SIGNAL after the named delay, if that is set.
func strikeAfter(name string) {
	if delay := get(name); delay > 0 && os.Getenv("PMI_RANK") == strconv.Itoa(victim) {
		go func() {
			// Go's timers are too coarse to hit the steps of a handshake.
			for left := unix.NsecToTimespec(int64(delay)); unix.Nanosleep(&left, &left) != nil; {
				continue
			}
			strike(syscall.Signal(get("SIGNAL")))
		}()
	}
}

// strike sends this process a signal, which it has taken by the time that strike returns.
func strike(signal syscall.Signal) {
	stamp("struck")
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), signal)
}

func stamp(event string) { fmt.Println(event, time.Now().UnixNano()) }

// assertPrompt checks that n ranks stamped "noticed" soon enough after the last "struck".
func assertPrompt(t *testing.T, job *jobtest.Job, strikes, n int) {
	t.Helper()
	latest := func(n int, event string) (at int64) {
		for _, match := range job.AwaitN(n, "^"+event+` (\d+)$`) {
			nanoseconds, err := strconv.ParseInt(match[1], 10, 64)
			require.NoError(t, err)
			at = max(at, nanoseconds)
		}
		return at
	}
	assert.Less(t, time.Duration(latest(n, "noticed")-latest(strikes, "struck")), jobtest.Scale(lossLimit), job.Output())
}

// awaitStop waits until the victim has stopped itself.
func awaitStop(t *testing.T, job *jobtest.Job) {
	t.Helper()
	job.Await("^struck")
	require.Eventually(t, func() bool { return isStopped(job.PID(victim)) }, jobtest.Scale(10*time.Second), time.Millisecond, job.Output())
}

func isStopped(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return bytes.Contains(status, []byte("(stopped)"))
}

// pattern returns bytes that depend on both their place and the seed.
func pattern(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

func verify(got []byte, seed, size int) error {
	if !bytes.Equal(got, pattern(seed, size)) {
		return fmt.Errorf("message %d of %d bytes arrived wrong, with %d bytes", seed, size, len(got))
	}
	return nil
}

func receive(ctx context.Context, c *btl.Comm, from, tag, size int) error {
	buf := make([]byte, size)
	status, err := c.Recv(ctx, from, tag, buf)
	if err != nil {
		return err
	}
	return verify(buf[:status.Bytes], tag, size)
}

func send(ctx context.Context, c *btl.Comm, to, tag, size int) error {
	return c.Send(ctx, to, tag, pattern(tag, size))
}

// swap sends a message to a rank that does the same.
func swap(ctx context.Context, c *btl.Comm, with, tag, size int) error {
	sent := c.Isend(with, tag, pattern(tag, size))
	if err := receive(ctx, c, with, tag, size); err != nil {
		sent.Cancel()
		_, _ = sent.Wait(ctx)
		return err
	}
	_, err := sent.Wait(ctx)
	return err
}

// wantLost returns an error unless err tells of the loss of rank.
func wantLost(err error, rank int) error {
	if lost, ok := errors.AsType[*btl.PeerError](err); ok && lost.Rank == rank && errors.Is(err, btl.ErrPeerLost) {
		return nil
	}
	return fmt.Errorf("want the loss of rank %d, got: %w", rank, err)
}

func outcome[T any](_ T, err error) error { return err }
