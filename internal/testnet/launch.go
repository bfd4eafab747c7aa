package testnet

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/launch/spawn"
)

const jobLimit = 2 * time.Minute

// Hydra prepares MPICH's mpiexec to run a program with perHost ranks on each host, in blocks.
func (n *Net) Hydra(ctx context.Context, perHost int, program string, args ...string) *exec.Cmd {
	n.t.Helper()
	var hosts []string
	for _, h := range n.Hosts {
		hosts = append(hosts, h.Name+":"+strconv.Itoa(perHost))
	}
	options := []string{
		"-launcher", "rsh", "-launcher-exec", n.RemoteShell(), "-localhost", n.Switch.Addr.String(),
		"-hosts", strings.Join(hosts, ","), "-n", strconv.Itoa(perHost * len(n.Hosts)), program,
	}
	return n.Switch.Command(ctx, "mpiexec.hydra", append(options, args...)...)
}

// RemoteShell returns the path of a script that works as rsh does: SCRIPT HOST COMMAND...
func (n *Net) RemoteShell() string {
	n.t.Helper()
	return n.script(`host=$1; shift`, `$host`, `sh -c "$*"`, func(_ int, h *Host) string { return h.Name })
}

// Placer returns the path of a script for a launcher that knows one host:
// "gobtl run -n N SCRIPT PROGRAM ARG..." puts perHost ranks on each host, in
// blocks. The launcher's process ids are the programs' own.
func (n *Net) Placer(perHost int) string {
	n.t.Helper()
	return n.script("", fmt.Sprintf("$((PMI_RANK / %d))", perHost), `"$@"`, func(i int, _ *Host) string { return strconv.Itoa(i) })
}

// script writes a program that runs command on the host whose label equals key.
func (n *Net) script(prelude, key, command string, label func(int, *Host) string) string {
	n.t.Helper()
	var text bytes.Buffer
	fmt.Fprintf(&text, "#!/bin/sh\n%s\ncase %s in\n", prelude, key)
	for i, h := range n.Hosts {
		fmt.Fprintf(&text, "%s) exec %s %s;;\n", label(i, h), strings.Join(h.enter(), " "), command)
	}
	fmt.Fprintf(&text, "esac\necho \"no test host %s\" >&2\nexit 1\n", key)
	path := filepath.Join(n.t.TempDir(), "on-host")
	require.NoError(n.t, os.WriteFile(path, text.Bytes(), 0o755))
	return path
}

// RunTest runs the calling test again as a job, with perHost ranks on each
// host, and fails if a rank does. In a rank, launch.Launched is true. When one
// prints a line that is a key of cues, its function runs on the test's goroutine.
func (n *Net) RunTest(perHost int, cues map[string]func()) {
	n.t.Helper()
	self, err := os.Executable()
	require.NoError(n.t, err)
	ctx, cancel := context.WithTimeout(n.t.Context(), jobLimit)
	output := make(lines)
	job := spawn.Job{
		Ranks: perHost * len(n.Hosts), Program: n.Placer(perHost), Stdout: output, Stderr: output,
		Args: []string{self, "-test.run=^" + strings.ReplaceAll(n.t.Name(), "/", "$/^") + "$"},
	}
	go func() {
		defer close(output)
		err = spawn.Run(ctx, job)
	}()
	defer func() { // a cue may end the test
		cancel()
		for range output {
			continue
		}
	}()
	for line := range output {
		n.t.Log(line)
		if cue := cues[line]; cue != nil {
			cue()
		}
	}
	require.NoError(n.t, err)
}

// lines is a writer for whole lines.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		l <- strings.TrimSuffix(line, "\n")
	}
	return len(p), nil
}

// Isolated prepares a command to run on a host of its own, named localhost, that
// has only loopback. Its second address lets launchers resolve that name.
func Isolated(ctx context.Context, args ...string) *exec.Cmd {
	const isolate = `hostname localhost && ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"`
	return exec.CommandContext(ctx, "unshare", append([]string{"--net", "--uts", "sh", "-c", isolate, "sh"}, args...)...)
}
