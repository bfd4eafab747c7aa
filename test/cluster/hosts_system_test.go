//go:build system

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/jobtest"
	"github.com/gobtl/gobtl/internal/testnet"
)

// requireVerified runs the all-to-all program with a launcher's command, and returns its output.
func requireVerified(t *testing.T, ranks int, launch func(ctx context.Context, args []string) *exec.Cmd) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	args, env := jobtest.Command(t, "all-to-all")
	cmd := launch(ctx, args)
	cmd.Env, cmd.WaitDelay = append(append(cmd.Environ(), env...), "GOBTL_STATS=1"), 10*time.Second
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	for rank := range ranks {
		assert.Contains(t, string(output), fmt.Sprintf("rank %d of %d verified", rank, ranks))
	}
	return string(output)
}

func TestAJobUnderEachLauncher(t *testing.T) {
	for name, launcher := range map[string]string{
		"Hydra":     "mpiexec.hydra -launcher fork -n 4",
		"OpenMPI":   "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 4",
		"SlurmPMI2": "../../scripts/with-slurm srun -n 4 --mpi=pmi2",
		"SlurmPMIx": "../../scripts/with-slurm srun -n 4 --mpi=pmix",
	} {
		t.Run(name, func(t *testing.T) {
			requireVerified(t, 4, func(ctx context.Context, args []string) *exec.Cmd {
				cmd := testnet.Isolated(ctx, append(strings.Fields(launcher), args...)...)
				cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
				return cmd
			})
		})
	}
}

func TestThreeHostsUnderHydraMixDevices(t *testing.T) {
	for _, decoys := range []bool{false, true} {
		t.Run(fmt.Sprint("decoys=", decoys), func(t *testing.T) {
			net := testnet.New(t, testnet.Options{Hosts: 3, Decoys: decoys})
			output := requireVerified(t, 6, func(ctx context.Context, args []string) *exec.Cmd { return net.Hydra(ctx, 2, args[0], args[1:]...) })
			sent := map[string]int{}
			for _, s := range jobtest.ParseStats(t, output) {
				assert.Equal(t, net.Hosts[s.Rank/2].Name, s.Host)
				sent[s.Device] += s.Sent.EagerRDMA + s.Sent.SendRecv + s.Sent.Rendezvous
			}
			assert.Equal(t, map[string]int{"shm": 6 * 5, "tcp": 6 * 4 * 5}, sent)
		})
	}
}

func TestHostsThatLosePackets(t *testing.T) {
	net := testnet.New(t, testnet.Options{Hosts: 2})
	net.Lose(3)
	jobtest.Run(t, jobtest.Spec{Program: "thresholds", Ranks: 4, Wrapper: []string{net.Placer(2)}, Limit: 2 * time.Minute})
}

func TestAHostThatVanishes(t *testing.T) {
	net := testnet.New(t, testnet.Options{Hosts: 3})
	job := jobtest.Start(t, jobtest.Spec{Program: "until-lost", Ranks: 3, Wrapper: []string{net.Placer(1)}, KeepGoing: true, Limit: 30 * time.Second})
	job.AwaitN(2, "is under way")
	net.Partition(net.Hosts[2], net.Hosts[0], net.Hosts[1])
	job.AwaitN(2, "^rank [01]: .*peer lost: rank 2 on host2")
	job.RequireSuccess()
}

func TestHostsWithOnlySharedMemory(t *testing.T) {
	net := testnet.New(t, testnet.Options{Hosts: 2})
	job := jobtest.Start(t, jobtest.Spec{Program: "all-to-all", Ranks: 2, Wrapper: []string{net.Placer(1)}, Env: []string{"GOBTL_DEVICES=shm"}})
	assert.Error(t, job.Wait())
	assert.Contains(t, job.Output(), "GOBTL_DEVICES")
}
