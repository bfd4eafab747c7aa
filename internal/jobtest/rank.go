// Package jobtest lets a test binary run itself as the ranks of a job.
package jobtest

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/gobtl/gobtl/btl"
)

const (
	programVariable  = "GOBTL_TEST_PROGRAM"
	slowdownVariable = "GOBTL_TEST_SLOWDOWN"
)

// A Program is what each rank of a job runs, through btl.Run.
type Program func(context.Context, *btl.Comm) error

// Main is a package's TestMain. In a process that was started as a rank it runs
// one of the programs in place of the tests, and exits with status 1 if that fails.
func Main(m *testing.M, programs map[string]Program) {
	name := ProgramName()
	if name == "" {
		os.Exit(m.Run())
	}
	err := fmt.Errorf("no program is named %q", name)
	if program, ok := programs[name]; ok {
		err = btl.Run(context.Background(), program)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "failed:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// ProgramName returns the program that this process was started to run, or "" if it runs the tests.
func ProgramName() string { return os.Getenv(programVariable) }

// Command returns the command line of one rank of a program, and what to add
// to its environment, for use under any launcher or wrapper.
func Command(t testing.TB, program string) (args, env []string) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// The race detector would otherwise hold every exit back for a second.
	return []string{self}, []string{programVariable + "=" + program, "GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE")}
}

// Scale stretches a time limit by GOBTL_TEST_SLOWDOWN, which is set under emulation.
func Scale(limit time.Duration) time.Duration {
	text := os.Getenv(slowdownVariable)
	if text == "" {
		return limit
	}
	factor, err := strconv.ParseFloat(text, 64)
	if err != nil || factor <= 0 {
		panic(fmt.Sprintf("%s=%s: want a number above 0", slowdownVariable, text))
	}
	return time.Duration(float64(limit) * factor)
}
