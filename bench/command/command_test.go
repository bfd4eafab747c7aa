package command

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/internal/launch/spawn"
)

// nameVariable makes the test binary the program of a benchmark.
const nameVariable = "COMMAND_TEST_BENCHMARK"

var benchmarks = map[string]bench.Benchmark{
	"latency": bench.Latency, "bw": bench.Bandwidth, "bibw": bench.BiBandwidth,
	"mbw_mr": bench.MultiBandwidth, "multi_lat": bench.MultiLatency, "corrupt": corruptAt(4),
	"allreduce": bench.Allreduce, "bcast": bench.Bcast, "alltoall": bench.Alltoall, "barrier": bench.Barrier,
}

// corruptAt is the latency benchmark with one size whose messages are never right.
func corruptAt(size int) bench.Benchmark {
	b := bench.Latency
	b.Setup = func(t *bench.Trial) (bench.Loop, error) {
		loop, err := bench.Latency.Setup(t)
		if t.Size == size && t.Group.Initiates() {
			loop.Fill = func(int) {}
		}
		return loop, err
	}
	return b
}

func TestMain(m *testing.M) {
	if b, ok := benchmarks[os.Getenv(nameVariable)]; ok {
		os.Exit(Run(b, os.Args[1:], os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

type outcome struct {
	status         int
	stdout, stderr string
}

// start runs a command line such as "bw -m 8", under a launcher unless ranks is 0.
func start(t *testing.T, ranks int, line string, env ...string) outcome {
	words := strings.Fields(line)
	env = append(env, nameVariable+"="+words[0], "GORACE=atexit_sleep_ms=0")
	var stdout, stderr strings.Builder
	var err error
	if ranks > 0 {
		err = spawn.Run(t.Context(), spawn.Job{Ranks: ranks, Program: os.Args[0], Args: words[1:], Env: env, Stdout: &stdout, Stderr: &stderr})
	} else {
		cmd := exec.CommandContext(t.Context(), os.Args[0], words[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), env...), &stdout, &stderr
		err = cmd.Run()
	}
	result := outcome{0, stdout.String(), stderr.String()}
	if err != nil {
		var exit interface{ ExitCode() int }
		require.ErrorAs(t, err, &exit)
		result.status = exit.ExitCode()
	}
	return result
}

func (o outcome) report(t *testing.T) report.Report {
	require.Zero(t, o.status, o.stderr)
	reports, err := report.Read(strings.NewReader(o.stdout))
	require.NoError(t, err)
	require.Len(t, reports, 1)
	return reports[0]
}

func (o outcome) assertPasses(t *testing.T, sizes int, device string) {
	assert.Len(t, o.report(t).Rows, sizes, o.stdout)
	assert.Equal(t, sizes, strings.Count(o.stdout, " Pass"), o.stdout)
	assert.Contains(t, o.stdout, "# Device: "+device)
}

func TestEverySizeValidates(t *testing.T) {
	for _, line := range []string{"latency", "bw -W 2", "bibw -W 2", "mbw_mr -W 2 -p 2", "multi_lat -f"} {
		start(t, 0, line+" -c -m 0:4194304 -i 1 -x 1").assertPasses(t, 24, "shm")
	}
}

func TestEverySizeValidatesWithoutEagerRDMA(t *testing.T) {
	for _, line := range []string{"latency", "bw -W 2", "bibw -W 2"} {
		got := start(t, 0, line+" -c -m 0:4194304 -i 1 -x 1", "GOBTL_USE_EAGER_RDMA=0")
		got.assertPasses(t, 24, "shm")
		assert.Contains(t, got.stdout, "use_eager_rdma=0")
	}
}

// A window is more memory than this model lets a rank lock.
func TestLargeMessagesBothWaysValidateOnTheQLogicModel(t *testing.T) {
	start(t, 0, "bibw -c -m 2097152:2097152 -W 8 -i 1 -x 0", "GOBTL_DEVICES=model:qlogic").assertPasses(t, 1, "model:qlogic")
}

func TestFailedValidationIsAnError(t *testing.T) {
	got := start(t, 0, "corrupt -c -m 2:8 -i 2")
	assert.Equal(t, failed, got.status)
	assert.Regexp(t, `\n2 .* Pass\n4 .* Fail\n8 .* Pass\n$`, got.stdout)
	assert.Equal(t, "btl_latency: validation failed: wrong data arrived at sizes [4]\n", got.stderr)
}

func TestTimedCSVEndsWithSizeAndValue(t *testing.T) {
	got := start(t, 2, "bw -m 57:57 --time 5ms --csv --alloc --touch -W 8")
	assert.Regexp(t, `^size,Bandwidth \(MB/s\)\n57,\d+\.\d{3}\n$`, got.stdout, got.stderr)
}

func TestJSONShowsTheSettingsInForce(t *testing.T) {
	got := start(t, 0, "latency -m 8:8 -i 20 -z10,99.9 --json", "GOBTL_USE_EAGER_RDMA=0", "GOBTL_EAGER_LIMIT=1000").report(t)
	assert.False(t, got.Route.EagerRDMA)
	assert.Equal(t, 1000, got.Route.EagerLimit)
	assert.Equal(t, 20, got.Rows[0].Iterations)
	tail := got.Rows[0].Percentiles
	require.Len(t, tail, 2)
	assert.LessOrEqual(t, tail[0].Value, tail[1].Value)
}

func TestMistakesAreReportedOnce(t *testing.T) {
	for _, c := range []struct {
		ranks           int
		line, env, want string
	}{
		{0, "bw --fast", "", "unknown flag: --fast"},
		{3, "bw --fast", "", "unknown flag: --fast"},
		{0, "bw", "GOBTL_MTU=7", "GOBTL_MTU"},
		{1, "latency", "", "exactly 2 ranks, not 1"},
		{3, "bibw", "", "exactly 2 ranks, not 3"},
		{3, "mbw_mr", "", "even number of ranks, not 3"},
		{2, "multi_lat -p 2", "", "ask for 4 ranks, but the launcher started 2"},
	} {
		got := start(t, c.ranks, c.line, strings.Fields(c.env)...)
		assert.Equal(t, misused, got.status, c)
		assert.Empty(t, got.stdout, c)
		assert.Contains(t, got.stderr, c.want, c)
		assert.Equal(t, 1, strings.Count(got.stderr, "btl_"+strings.Fields(c.line)[0]+": "), got.stderr)
	}
}

func TestHelpIsPrintedOnce(t *testing.T) {
	got := start(t, 2, "bw -h")
	assert.Zero(t, got.status)
	assert.Equal(t, 1, strings.Count(got.stdout, "Examples:"))
}

func planOf(line string) (plan, error) {
	words := strings.Fields(line)
	b := benchmarks[words[0]]
	f := newFlags(b)
	if err := f.parse(words[1:]); err != nil {
		return plan{}, err
	}
	return f.plan(b)
}

func TestOSUsOptions(t *testing.T) {
	for sizes, want := range map[string][]int{
		"4": {1, 2, 4}, ":2": {1, 2}, "0": {0}, "0:2": {0, 1, 2}, "57:57": {57}, "2097152:": {2 << 20, 4 << 20},
	} {
		p, err := planOf("bw -m " + sizes)
		require.NoError(t, err)
		assert.Equal(t, want, p.sizes)
	}
	p, err := planOf("mbw_mr -i 5 -x 0 -W 8 -b multiple -c -u 2 -z -R 0 -p 3 -T mpi_char H H")
	require.NoError(t, err)
	assert.Equal(t, bench.Options{
		Iterations: 5, Warmup: new(0), Window: 8, SeparateBuffers: true, Validate: true, Repeats: 2, Percentiles: []float64{50, 90, 99},
	}, p.options)
	assert.Equal(t, report.Columns{Pairs: true}, p.columns)
	assert.Equal(t, 6, p.ranks)
}

func TestBadFlags(t *testing.T) {
	for line, want := range map[string]string{
		"bw -m 8:4":             "above the largest",
		"bw -m 8388608:":        "above the largest",
		"bw -m 4k":              "give sizes in bytes",
		"bw -m -1:4":            "give sizes in bytes",
		"bw -m :":               "give sizes in bytes",
		"bw -m 999999999999999": "GiB of buffers",
		"bw -i 0":               "at least 1",
		"bw -x -1":              "warm-up",
		"bw -W 0":               "at least 1",
		"bw -W 1000000":         "the window must be",
		"bw -b many":            "single or multiple",
		"bw -z0":                "percentile",
		"bw -z=NaN":             "percentile",
		"bw -z 99":              `unexpected argument "99"`,
		"bw --time 0s":          "positive",
		"bw --time 1s -i 5":     "the time or the counts",
		"bw --touch -c":         "choose one",
		"bw --touch -b single":  "a buffer per message",
		"bw --csv --json":       "choose one",
		"bw -T mpi_float":       "only mpi_char",
		"bw D D":                "unexpected argument",
		"latency -W 4":          "unknown shorthand",
		"mbw_mr -p 0":           "pairs",
		"mbw_mr -R 2":           "0 or 1",
	} {
		_, err := planOf(line)
		assert.ErrorContains(t, err, want, line)
	}
}
