//go:build system

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

// onSoftRoCE runs a program on two ranks with rxe0. Each word of forRank1 is a variable of that rank alone.
func onSoftRoCE(t *testing.T, program string, size int, forRank1 string, env ...string) (*jobtest.Job, [2]btl.Stats) {
	job := jobtest.Run(t, jobtest.Spec{
		Program: program, Ranks: 2,
		Env:     append([]string{"GOBTL_DEVICES=rxe0", "GOBTL_STATS=1", fmt.Sprint(sizeVariable, "=", size)}, env...),
		Wrapper: []string{"sh", "-c", `[ "$PMI_RANK" = 0 ] && exec "$@"; exec env ` + forRank1 + ` "$@"`, "sh"},
	})
	var byRank [2]btl.Stats
	for _, s := range job.Stats() {
		byRank[s.Rank] = s
	}
	return job, byRank
}

func siteFile(t *testing.T, text string) (variable string) {
	path := filepath.Join(t.TempDir(), "site.ini")
	require.NoError(t, os.WriteFile(path, []byte("[Soft-RoCE]\nvendor_id = 0xffffff\nvendor_part_id = 0\n"+text), 0o600))
	return "GOBTL_DEVICE_PARAM_FILES=" + path
}

func TestSoftRoCEOnBothSidesOfEveryThreshold(t *testing.T) { runThresholds(t, "rxe0") }

func TestSoftRoCESiteFileSteersTheQueuePair(t *testing.T) {
	for line, want := range map[string]btl.Stats{
		"":                    {MTU: 4096, MaxInlineData: 256, Sent: btl.Sent{EagerRDMA: 3, Inline: 3}},
		"mtu = 512":           {MTU: 512, MaxInlineData: 256, Sent: btl.Sent{EagerRDMA: 3, Inline: 3}},
		"use_eager_rdma = 0":  {MTU: 4096, MaxInlineData: 256, Sent: btl.Sent{SendRecv: 3, Inline: 3}},
		"max_inline_data = 0": {MTU: 4096, Sent: btl.Sent{EagerRDMA: 3}},
	} {
		_, stats := onSoftRoCE(t, "one-size", 8, "", siteFile(t, line))
		assert.Equal(t, want, btl.Stats{MTU: stats[0].MTU, MaxInlineData: stats[0].MaxInlineData, Sent: stats[0].Sent}, line)
	}
}

func TestSoftRoCENeverSendsStalePages(t *testing.T) {
	job, _ := onSoftRoCE(t, "fresh-pages", 0, "", "GOBTL_REG_CACHE_SIZE=4M")
	assert.Contains(t, job.Output(), "rank 0: heap address reused true")
	assert.Regexp(t, "rank 0: .*mapping reused true", job.Output())
}

func TestSoftRoCEBetweenPortsWithDifferentSettings(t *testing.T) {
	_, stats := onSoftRoCE(t, "all-to-all", 0, "GOBTL_DEVICES=rxe1 GOBTL_MTU=1024 GOBTL_MAX_INLINE_DATA=0 GOBTL_EAGER_LIMIT=1K GOBTL_RECEIVE_QUEUES=S,2K,16")
	assert.Equal(t, []string{"rxe0", "rxe1"}, []string{stats[0].Device, stats[1].Device})
	assert.Equal(t, []int{1024, 1024}, []int{stats[0].MTU, stats[1].MTU})
}

func TestSoftRoCETriesTheNextPairOfPorts(t *testing.T) {
	// A link-local GID on rxe0 cannot talk to rank 1's IPv4 one.
	site := siteFile(t, "device = rxe0\ngid_index = 0\n")
	job, stats := onSoftRoCE(t, "one-size", 8, "GOBTL_DEVICES=rxe1 GOBTL_GID_INDEX=1", site, "GOBTL_DEVICES=rxe0,rxe1", "GOBTL_LOG=info")
	assert.Equal(t, "rxe1", stats[0].Device)
	assert.Contains(t, job.Output(), "cannot connect rxe0 to rxe1")

	job, stats = onSoftRoCE(t, "one-size", 8, "GOBTL_DEVICES=rxe1,tcp GOBTL_GID_INDEX=1", site, "GOBTL_DEVICES=rxe0,tcp")
	assert.Equal(t, "tcp", stats[0].Device)
	assert.Contains(t, job.Output(), "messages go over TCP")
}

func TestSoftRoCEWithOtherWaysToConnectAndReceive(t *testing.T) {
	for _, env := range []string{"GOBTL_CONNECT=rdmacm", "GOBTL_RECEIVE_QUEUES=S,12288,8 GOBTL_USE_EAGER_RDMA=0", "GOBTL_RECEIVE_QUEUES=P,128,256:S,65536,64"} {
		t.Run(env, func(t *testing.T) {
			jobtest.Run(t, jobtest.Spec{Program: "all-to-all", Ranks: 3, Env: append(strings.Fields(env), "GOBTL_DEVICES=rxe0")})
		})
	}
}

func TestSoftRoCEMessageAboveThePortsLimit(t *testing.T) {
	onSoftRoCE(t, "one-size", 20<<20, "", "GOBTL_RDMA_PIPELINE_FRAG_SIZE=64M")
}

func TestSoftRoCEBacksOffFromTooMuchInlineData(t *testing.T) {
	job, stats := onSoftRoCE(t, "one-size", 400, "", "GOBTL_MAX_INLINE_DATA=4096")
	assert.Equal(t, 512, stats[0].MaxInlineData)
	assert.Equal(t, 3, stats[0].Sent.Inline)
	assert.Regexp(t, "4096.*512|512.*4096", strings.Split(job.Output(), "\n")[0])
}

func TestSoftRoCEStartsChildrenDuringTransfers(t *testing.T) { onSoftRoCE(t, "children", 0, "") }

func TestSoftRoCEUnderALowLockedMemoryLimit(t *testing.T) {
	// The checkout may lie where the user nobody cannot read.
	program := filepath.Join(os.TempDir(), "btl_bibw")
	require.NoError(t, exec.CommandContext(t.Context(), "install", "../../bin/btl_bibw", program).Run())
	t.Cleanup(func() { _ = os.Remove(program) })
	run := func(kib int, args string) (string, error) {
		script := fmt.Sprintf("chmod 666 /dev/infiniband/* && ulimit -l %d && cd / && GOBTL_DEVICES=rxe0 setpriv --reuid nobody --regid nogroup --clear-groups %s %s", kib, program, args)
		output, err := exec.CommandContext(t.Context(), "bash", "-c", script).CombinedOutput()
		return string(output), err
	}

	output, err := run(8192, "-c -b multiple -m 2097152:2097152 -i 1 -x 0")
	require.NoError(t, err, output)
	assert.Contains(t, output, "Pass")
	assert.LessOrEqual(t, strings.Count(output, "ulimit -l"), 4, "one warning for each rank at most")

	output, err = run(4, "-m 8:8")
	assert.Error(t, err)
	assert.Contains(t, output, "ulimit -l")
}
