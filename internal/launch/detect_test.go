package launch_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/launch/spawn"
)

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

func play(t *testing.T, role string, job spawn.Job) (string, error) {
	var out strings.Builder
	if job.Program == "" {
		job.Program = os.Args[0]
	}
	job.Env, job.Stdout, job.Stderr = []string{roleVariable + "=" + role, "GORACE=atexit_sleep_ms=0"}, &out, &out
	err := spawn.Run(t.Context(), job)
	return out.String(), err
}

func TestWithNoLauncherEachJobHasOneRank(t *testing.T) {
	require.False(t, launch.Launched())
	for range 2 {
		x, err := launch.Detect(t.Context())
		require.NoError(t, err)
		assert.Equal(t, 1, x.Size())
		assert.NoError(t, swap(t.Context(), x))
		assert.NoError(t, x.Close())
	}
}

func TestInProcessRanksSwapValues(t *testing.T) {
	var ranks errgroup.Group
	for _, x := range launch.InProcess(5) {
		ranks.Go(func() error {
			defer x.Close()
			return swap(t.Context(), x)
		})
	}
	assert.NoError(t, ranks.Wait())
}

func TestInProcessRefusals(t *testing.T) {
	ctx, job := t.Context(), launch.InProcess(3)
	require.NoError(t, job[0].Publish(ctx, "address", nil))
	assert.ErrorContains(t, job[0].Publish(ctx, "address", nil), "published already")
	_, err := job[0].Lookup(ctx, 1, "address")
	assert.ErrorContains(t, err, `"address" of rank 1: not published`)

	waiting := make(chan error)
	go func() { waiting <- job[0].Barrier(ctx) }()
	require.NoError(t, job[2].Close())
	assert.ErrorContains(t, <-waiting, "rank 2 has left")
	assert.ErrorContains(t, job[1].Barrier(ctx), "rank 2 has left")
}

func TestInProcessBarrierEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, launch.InProcess(2)[0].Barrier(ctx), context.Canceled)
}

func TestProcessesSwapValues(t *testing.T) {
	for _, role := range []string{"swap", "parent"} {
		out, err := play(t, role, spawn.Job{Ranks: 4})
		require.NoError(t, err, out)
		assert.ElementsMatch(t, greetings(4), lines(out))
	}
}

func TestBarrierNamesTheRankThatIsGone(t *testing.T) {
	out, err := play(t, "desert", spawn.Job{Ranks: 3, KeepGoing: true})
	assert.EqualError(t, err, "rank 1 was killed by SIGKILL; ranks 0, 2 exited with status 1")
	assert.Regexp(t, `barrier: rank \d (was killed by SIGKILL|has left the job)`, out)

	out, err = play(t, "swap", spawn.Job{Ranks: 2, Program: "sh", Args: []string{"-c", `[ $PMI_RANK = 1 ] || exec "$0"`, os.Args[0]}})
	assert.EqualError(t, err, "rank 0 exited with status 1")
	assert.Regexp(t, `barrier: rank 1 (exited with status 0|has left the job)`, out)
}

func TestAnAbandonedBarrierDoesNotHoldUpClose(t *testing.T) {
	out, err := play(t, "interrupt", spawn.Job{Ranks: 2})
	assert.EqualError(t, err, "rank 0 exited with status 1")
	assert.Contains(t, out, "wait for all 2 ranks at the launcher's barrier: context deadline exceeded; close: true")
}

func TestASecondProgramCannotBeTheSameRank(t *testing.T) {
	out, err := play(t, "swap", spawn.Job{Ranks: 1, Program: "sh", Args: []string{"-c", `"$0" && "$0"`, os.Args[0]}})
	assert.Error(t, err)
	assert.Contains(t, out, "another process has been this rank already")
}

func TestEnvironments(t *testing.T) {
	for environment, want := range map[string]string{
		"SLURM_STEP_NUM_TASKS=8":           "8 tasks that cannot find each other: use srun --mpi=pmi2",
		"SLURM_STEP_NUM_TASKS=1":           "launched: false\nrank 0 of 1",
		"SLURM_NTASKS=8":                   "launched: false\nrank 0 of 1",
		"PMI_FD=99":                        "PMI_RANK and PMI_SIZE are wrong",
		"PMI_FD=99 PMI_RANK=2 PMI_SIZE=2":  `rank "2" of "2"`,
		"PMI_FD=99 PMI_RANK=0 PMI_SIZE=2":  "PMI_FD=99 is not the launcher's socket",
		"PMI_FD=2 PMI_RANK=0 PMI_SIZE=2":   "PMI_FD=2 is not the launcher's socket",
		"PMI_FD=two PMI_RANK=0 PMI_SIZE=2": "PMI_FD=two is not the launcher's socket",
		"PMI_PORT=nonsense":                "PMI_ID",
		"PMI_PORT=nonsense PMI_ID=0":       "call the launcher at PMI_PORT=nonsense",
	} {
		rank := exec.CommandContext(t.Context(), os.Args[0])
		rank.Env = append(strings.Fields(environment), roleVariable+"=introduce", "GORACE=atexit_sleep_ms=0")
		out, _ := rank.CombinedOutput()
		assert.Contains(t, string(out), want, environment)
	}
}
