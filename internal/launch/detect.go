package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
)

// A launcher is recognised by one variable that it sets for its ranks.
type launcher struct {
	variable string
	join     func(ctx context.Context, value string) (Exchange, error)
}

const slurmTasks = "SLURM_STEP_NUM_TASKS"

// Slurm's own variable comes last, because the other launchers pass it on.
var launchers = []launcher{
	{"PMI_FD", joinByDescriptor},
	{"PMI_PORT", joinByPort},
	{"PMIX_NAMESPACE", joinByPMIx},
	{slurmTasks, refuseBareSrun},
}

// claimed is set once this process has used its one place in a launcher's job.
var claimed atomic.Bool

var errClaimed = errors.New("this process has joined its launcher's job already, and can do so only once: share one Comm, or Dup it")

// Launched reports whether a launcher started this process as a rank.
func Launched() bool {
	_, found := findLauncher()
	return found || claimed.Load()
}

// Detect joins the job of the launcher that started this process. With no
// launcher, every call returns a new job of one rank.
//
// Detect removes the variables that identify a launcher from the environment,
// so that a process started by this rank is not taken for the rank itself.
func Detect(ctx context.Context) (Exchange, error) {
	l, found := findLauncher()
	if !found && !claimed.Load() {
		return InProcess(1)[0], nil
	}
	if claimed.Swap(true) {
		return nil, errClaimed
	}
	defer hideLaunchers()
	return l.join(ctx, os.Getenv(l.variable))
}

func findLauncher() (launcher, bool) {
	for _, l := range launchers {
		value := os.Getenv(l.variable)
		loneTask := l.variable == slurmTasks && value == "1"
		if value != "" && !loneTask {
			return l, true
		}
	}
	return launcher{}, false
}

func hideLaunchers() {
	for _, l := range launchers {
		os.Unsetenv(l.variable)
	}
}

func refuseBareSrun(_ context.Context, tasks string) (Exchange, error) {
	return nil, fmt.Errorf("srun started %s tasks that cannot find each other: use srun --mpi=pmi2 or --mpi=pmix (srun --mpi=list shows what this site has)", tasks)
}

// parseIdentity checks the rank and size that a launcher gave.
func parseIdentity(rank, size string) (identity, error) {
	r, rankErr := strconv.Atoi(rank)
	n, sizeErr := strconv.Atoi(size)
	if rankErr != nil || sizeErr != nil || r < 0 || r >= n {
		return identity{}, fmt.Errorf("rank %q of %q is no place in a job", rank, size)
	}
	return identity{r, n}, nil
}
