// Package jobtest runs an example's main as a job of real processes, which are
// copies of its test binary.
package jobtest

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/launch/spawn"
)

const asRank = "EXAMPLE_AS_RANK"

// Main is the whole of TestMain. It runs the tests, or program in a process that Run started.
func Main(m *testing.M, program func()) {
	if os.Getenv(asRank) != "" {
		program()
	} else {
		m.Run()
	}
}

// Run starts the example as job describes, and returns what its ranks printed.
func Run(t *testing.T, job spawn.Job) (stdout, stderr string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	job.Program, err = os.Executable()
	require.NoError(t, err)
	var out, errs strings.Builder
	job.Env, job.Stdout, job.Stderr = append(job.Env, asRank+"=1"), &out, &errs
	err = spawn.Run(ctx, job)
	require.NoError(t, ctx.Err(), "the job hung: %s", errs.String())
	return out.String(), errs.String(), err
}

// Output is Run for a job that must succeed.
func Output(t *testing.T, ranks int, args ...string) string {
	t.Helper()
	stdout, stderr, err := Run(t, spawn.Job{Ranks: ranks, Args: args})
	require.NoError(t, err, stderr)
	return stdout
}
