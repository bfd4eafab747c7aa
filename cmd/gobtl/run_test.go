package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRun(t *testing.T) {
	for _, c := range []struct {
		args           []string
		status         int
		stdout, stderr string
	}{
		{[]string{"-n", "2", "--bind", "echo", "--help", "-n"}, 0, "--help -n\n--help -n\n", ""},
		{[]string{"-n", "1", "cat"}, 0, "input", ""},
		{[]string{"-n", "2", "sh", "-c", "exit $((PMI_RANK * 3))"}, 3, "", "gobtl: rank 1 exited with status 3\n"},
		{[]string{"-n", "1", "--keep-going", "sh", "-c", "printf oops >&2; kill -9 $$"}, 137, "", "oops\ngobtl: rank 0 was killed by SIGKILL\n"},
		{[]string{"true"}, 1, "", "needs a number of ranks"},
		{[]string{"-n", "2"}, 1, "", "and then a program"},
		{[]string{"-n", "0", "true"}, 1, "", "cannot start 0 ranks"},
		{[]string{"-n", "2", "./missing"}, 1, "", "./missing: no such file"},
	} {
		var stdout, stderr strings.Builder
		status := execute(append([]string{"run"}, c.args...), strings.NewReader("input"), &stdout, &stderr)
		assert.Equal(t, c.status, status, c.args)
		assert.Equal(t, c.stdout, stdout.String(), c.args)
		assert.Contains(t, stderr.String(), c.stderr, c.args)
	}
}
