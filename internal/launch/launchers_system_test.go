//go:build system

package launch_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/testnet"
)

const (
	withSlurm = "../../scripts/with-slurm "
	hydra     = "mpiexec.hydra -launcher fork "
	openMPI   = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo "
)

// under plays a role under a launcher, in a network namespace that has only loopback.
func under(t *testing.T, launcher, role string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := testnet.Isolated(ctx, append(strings.Fields(launcher), os.Args[0])...)
	var out, errs strings.Builder
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), &out, &errs
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	err = cmd.Run()
	return out.String(), errs.String(), err
}

func TestExchangeUnderEachLauncher(t *testing.T) {
	for name, launcher := range map[string]string{
		"Hydra":          hydra + "-n 4",
		"HydraPort":      hydra + "-pmi-port -n 4",
		"OpenMPI":        openMPI + "-n 4",
		"SlurmPMI2":      withSlurm + "srun -n 4 --mpi=pmi2",
		"SlurmPMIx":      withSlurm + "srun -n 4 --mpi=pmix",
		"HydraInsideJob": "env SLURM_STEP_NUM_TASKS=7 " + hydra + "-n 4",
	} {
		t.Run(name, func(t *testing.T) {
			stdout, stderr, err := under(t, launcher, "parent")
			require.NoError(t, err, stdout+stderr)
			assert.ElementsMatch(t, greetings(4), lines(stdout))
		})
	}
}

func TestBareSrunIsRefused(t *testing.T) {
	stdout, stderr, err := under(t, withSlurm+"srun -n 3 --mpi=none", "swap")
	assert.Error(t, err)
	assert.Empty(t, stdout)
	assert.Equal(t, 3, strings.Count(stderr, "use srun --mpi=pmi2 or --mpi=pmix"), stderr)
}

func TestAPMIxBarrierEndsWithItsContext(t *testing.T) {
	_, stderr, err := under(t, openMPI+"-n 2", "interrupt")
	assert.Error(t, err)
	assert.Contains(t, stderr, "context deadline exceeded; close: true")
}

func TestPMIxWithNoServerIsAnError(t *testing.T) {
	stdout, stderr, err := under(t, "env PMIX_NAMESPACE=gone PMIX_RANK=0", "swap")
	assert.Error(t, err)
	assert.Empty(t, stdout)
	assert.Contains(t, stderr, "PMIX_NAMESPACE=gone: PMIx_Init")
}
