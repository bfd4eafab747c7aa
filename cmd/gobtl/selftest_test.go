package main

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/selftest"
	"github.com/gobtl/gobtl/verbs"
)

// TestMain makes the test binary the command, when a test starts it as a rank.
func TestMain(m *testing.M) {
	if launch.Launched() {
		main()
	}
	os.Exit(m.Run())
}

// onRanks runs a command line on some devices, under a launcher unless ranks is 0.
func onRanks(t *testing.T, ranks int, devices string, args ...string) outcome {
	t.Setenv("GOBTL_DEVICES", devices)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	if ranks > 0 {
		args = append([]string{"run", "-n", strconv.Itoa(ranks), os.Args[0]}, args...)
	}
	return invoke("", args...)
}

func TestSelftestPasses(t *testing.T) {
	for _, c := range []struct {
		ranks        int
		devices      string
		ports, pairs int
	}{
		{0, "shm,tcp", 1, 1},
		{1, "shm", 1, 1},
		{3, "tcp", 1, 1},
		{2, "model:qlogic,tcp:127.0.0.0/8", 1, 1},
		{2, "model:mlx4,model:mlx5,model:mthca", 3, 3},
	} {
		report := decoded[selftest.Report](t, onRanks(t, c.ranks, c.devices, "selftest", "--json", "--time", "1ms"))
		assert.True(t, report.Passed)
		assert.Len(t, report.Pairs, c.pairs, c.devices)
		assert.Len(t, report.Ports, c.ports, c.devices)
		for _, port := range report.Ports {
			assert.Contains(t, c.devices, port.Port)
			assert.Equal(t, selftest.OK, port.Verdict)
			assert.Equal(t, verbs.IsModel(c.devices), port.Model)
			assert.Positive(t, port.Latency)
			assert.Positive(t, port.Bandwidth)
		}
	}
}

func TestSelftestFails(t *testing.T) {
	for _, c := range []struct{ devices, flag, want string }{
		{"shm", "--min-bandwidth=1e9", "is below the minimum"},
		{"model:mlx5", "--max-latency=1ns", "is a model of an adapter"},
		{"tcp", "--max-latency=1ns", "is above the maximum"},
		{"shm", "--timeout=15us", "not done within 15µs"},
		{"missing_0", "--json=false", `there is no device "missing_0"`},
	} {
		got := onRanks(t, 0, c.devices, "selftest", "--time=1us", c.flag)
		assert.Equal(t, 1, got.status)
		assert.Contains(t, got.stdout, c.want)
		assert.Contains(t, got.stderr, "ports failed the test")
	}
}

func TestSelftestRefusesBadFlags(t *testing.T) {
	for _, flag := range []string{"--min-bandwidth=-1", "--min-bandwidth=NaN", "--max-latency=-1s", "--max-latency=2", "--time=0", "--time=1m"} {
		got := invoke("", "selftest", flag)
		assert.Equal(t, 1, got.status, flag)
		assert.Empty(t, got.stdout, flag)
	}
}
