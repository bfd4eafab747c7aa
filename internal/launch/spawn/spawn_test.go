package spawn

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// scriptVariable makes the test binary a launcher of two ranks of a script.
const scriptVariable = "SPAWN_TEST_SCRIPT"

func TestMain(m *testing.M) {
	script := os.Getenv(scriptVariable)
	if script == "" {
		goleak.VerifyTestMain(m)
	}
	job := shell(2, script)
	job.Stdout, job.ForwardSignals = os.Stdout, true
	fmt.Println(Run(context.Background(), job))
}

func shell(ranks int, script string) Job {
	return Job{Ranks: ranks, Program: "sh", Args: []string{"-c", script}}
}

func output(t *testing.T, job Job) ([]string, error) {
	var out strings.Builder
	job.Stdout, job.Stderr = &out, &out
	err := Run(t.Context(), job)
	return strings.Split(strings.TrimSpace(out.String()), "\n"), err
}

// state is a process's state letter, or "Z" once it is gone.
func state(pid string) string {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return "Z"
	}
	return strings.Fields(string(stat))[2]
}

func awaitState(t *testing.T, pid, want string) {
	t.Helper()
	require.Eventually(t, func() bool { return state(pid) == want }, 30*time.Second, 5*time.Millisecond, "process %s", pid)
}

func TestRanksKnowTheirPlace(t *testing.T) {
	const ranks = 64
	var want []string
	job := shell(ranks, `echo $PMI_RANK/$PMI_SIZE $$ $EXTRA`)
	job.Env = []string{"EXTRA=extra"}
	job.Started = func(rank, pid int) { want = append(want, fmt.Sprintf("%d/%d %d extra", rank, ranks, pid)) }
	got, err := output(t, job)
	require.NoError(t, err)
	assert.Len(t, got, ranks)
	assert.ElementsMatch(t, want, got)
}

func TestOnlyRankZeroReadsInput(t *testing.T) {
	job := shell(2, `echo $PMI_RANK:$(cat)`)
	job.Stdin = strings.NewReader("input")
	got, err := output(t, job)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"0:input", "1:"}, got)
}

func TestJobsThatCannotStart(t *testing.T) {
	assert.ErrorContains(t, Run(t.Context(), shell(0, "")), "from 1 to")
	assert.ErrorContains(t, Run(t.Context(), shell(MaxRanks+1, "")), "from 1 to")
	assert.ErrorIs(t, Run(t.Context(), Job{Ranks: 2, Program: "no-such-program"}), exec.ErrNotFound)
}

func TestLinesStayWholeAndTheLastIsKept(t *testing.T) {
	got, err := output(t, shell(4, `for i in $(seq 200); do printf "<$PMI_RANK"; printf "$PMI_RANK>\n"; done; printf "last"`))
	require.NoError(t, err)
	counts := map[string]int{}
	for _, line := range got {
		counts[line]++
	}
	assert.Equal(t, map[string]int{"<00>": 200, "<11>": 200, "<22>": 200, "<33>": 200, "last": 4}, counts)
}

type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestAnEndlessLineComesInBoundedPieces(t *testing.T) {
	total, largest := 0, 0
	job := shell(1, `head -c 20000000 /dev/zero`)
	job.Stdout = writerFunc(func(p []byte) (int, error) {
		total, largest = total+len(p), max(largest, len(p))
		return len(p), nil
	})
	require.NoError(t, Run(t.Context(), job))
	assert.Equal(t, 20000000, total)
	assert.LessOrEqual(t, largest, longestLine)
}

func TestASlowReaderLosesNothing(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	job := shell(1, `echo first; sleep 0.1; seq 10000`)
	job.Stdout = writerFunc(func(p []byte) (int, error) {
		if out.Len() == 0 {
			time.Sleep(lingerTime * 3 / 2)
		}
		return out.Write(p)
	})
	require.NoError(t, Run(t.Context(), job))
	assert.Equal(t, 10001, strings.Count(out.String(), "\n"))
}

func TestUnwritableOutputEndsTheJob(t *testing.T) {
	job := shell(2, `exec yes`)
	job.Stdout = writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC })
	assert.ErrorIs(t, Run(t.Context(), job), syscall.ENOSPC)
}

func TestAFailureEndsEvenAStubbornJob(t *testing.T) {
	t.Parallel()
	got, err := output(t, shell(3, `trap "" TERM; [ $PMI_RANK = 1 ] && exit 7; sleep 0.1; echo last words; sleep 600`))
	failure, ok := errors.AsType[*Failure](err)
	require.True(t, ok, err)
	assert.EqualError(t, failure, "rank 1 exited with status 7")
	assert.Equal(t, 7, failure.ExitCode())
	assert.Equal(t, []string{"last words", "last words"}, got)
}

func TestKeepGoing(t *testing.T) {
	t.Parallel()
	job := shell(2, `[ $PMI_RANK = 1 ] && kill -9 $$; sleep 1.5; echo finished`)
	job.KeepGoing = true
	got, err := output(t, job)
	assert.EqualError(t, err, "rank 1 was killed by SIGKILL")
	assert.ElementsMatch(t, []string{"gobtl: rank 1 was killed by SIGKILL; the others keep going", "finished"}, got)
}

func TestFailureWording(t *testing.T) {
	var exits []Exit
	for rank := 10; rank > 0; rank-- {
		exits = append(exits, Exit{rank, 1 << 8})
	}
	failure := newFailure(append(exits, Exit{11, syscall.WaitStatus(syscall.SIGSEGV)}))
	assert.EqualError(t, failure, "rank 11 was killed by SIGSEGV; ranks 1, 2, 3, 4, 5, 6, 7, 8 and 2 more exited with status 1")
	assert.Equal(t, 139, failure.ExitCode())
}

func TestTheContextEndsTheJob(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, Run(ctx, shell(3, `sleep 600`)), context.DeadlineExceeded)
}

func TestWhatARankLeavesBehindIsEnded(t *testing.T) {
	t.Parallel()
	pids, err := output(t, shell(1, `sleep 600 & echo $!`))
	require.NoError(t, err)
	awaitState(t, pids[0], "Z")
}

func TestBindGivesEachRankItsOwnCPU(t *testing.T) {
	job := shell(min(runtime.NumCPU(), 4), `awk '/Cpus_allowed_list/ {print $2}' /proc/self/status`)
	job.Bind = true
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cpus, err := output(t, job)
	require.NoError(t, err)
	for _, cpu := range cpus {
		assert.Regexp(t, `^\d+$`, cpu)
	}
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(cpus))), job.Ranks)

	after, err := newBinder()
	require.NoError(t, err)
	assert.Len(t, after.cpus, runtime.NumCPU(), "the starting thread is unbound again")
}

func TestSiblingThreadsComeLast(t *testing.T) {
	assert.Equal(t, []int{1, 2, 4, 3, 5}, coresFirst([]int{1, 2, 3, 4, 5}, func(cpu int) string { return strconv.Itoa(cpu / 2) }))
}

// startLauncher runs a script whose two ranks each start by printing a process id.
func startLauncher(t *testing.T, script string) (launcher *os.Process, pids []string, rest *bufio.Reader) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), scriptVariable+"="+script, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	rest = bufio.NewReader(out)
	return cmd.Process, []string{nextLine(t, rest), nextLine(t, rest)}, rest
}

func nextLine(t *testing.T, r *bufio.Reader) string {
	line, err := r.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

func TestRanksAndTheirChildrenDieWithTheLauncher(t *testing.T) {
	// The reply shows that the launcher has finished starting this rank.
	launcher, pids, _ := startLauncher(t, `echo cmd=get_maxes >&3; read reply <&3; sleep 600 & echo $$ $!; wait`)
	require.NoError(t, launcher.Kill())
	for pid := range strings.FieldsSeq(strings.Join(pids, " ")) {
		awaitState(t, pid, "Z")
	}
}

func TestSignalsAreForwarded(t *testing.T) {
	launcher, _, rest := startLauncher(t, `trap "echo caught" USR1; echo $$; while :; do sleep 0.02; done`)
	require.NoError(t, launcher.Signal(syscall.SIGUSR1))
	assert.Equal(t, []string{"caught", "caught"}, []string{nextLine(t, rest), nextLine(t, rest)})
	require.NoError(t, launcher.Signal(syscall.SIGTERM))
	assert.Equal(t, "ranks 0, 1 were killed by SIGTERM", nextLine(t, rest))
}

func TestSuspendAndResume(t *testing.T) {
	launcher, pids, _ := startLauncher(t, `echo $$; exec sleep 600`)
	require.NoError(t, launcher.Signal(syscall.SIGTSTP))
	for _, pid := range append(pids, strconv.Itoa(launcher.Pid)) {
		awaitState(t, pid, "T")
	}
	require.NoError(t, launcher.Signal(syscall.SIGCONT))
	for _, pid := range pids {
		awaitState(t, pid, "S")
	}
}

func TestRunLeaksNoDescriptors(t *testing.T) {
	count := func() int {
		job := shell(3, `echo`)
		job.Stdout = io.Discard
		require.NoError(t, Run(t.Context(), job))
		require.Error(t, Run(t.Context(), Job{Ranks: 1, Program: "no-such-program"}))
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(open)
	}
	before := count()
	assert.LessOrEqual(t, count(), before)
}
