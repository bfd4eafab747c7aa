//go:build system

package faults

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

const softRoCE device = "rxe0"

// The default outlasts every time limit in the setting up of a connection.
var stopTime = flag.Duration("stop-time", 11*time.Second, "how long TestLongStop keeps ranks stopped")

func init() { programs["huge"] = huge }

func TestKillAtManyMoments(t *testing.T) {
	onHostDevices(t, func(t *testing.T, d device) {
		t.Parallel()
		killAtRandomMoments(t, d, 200)
	})
}

func TestLongStop(t *testing.T) {
	t.Parallel()
	stopAtRandomMoments(t, *stopTime, 16, "shm", "tcp", "model:qlogic")
}

func TestSoftRoCEScenarios(t *testing.T) { runScenarios(t, softRoCE) }
func TestSoftRoCEKill(t *testing.T)      { killAtRandomMoments(t, softRoCE, 20) }

// huge sends one message of SIZE bytes, in which every page starts with its offset.
func huge(ctx context.Context, c *btl.Comm) error {
	const page, spareKiB = 4096, 128 << 10
	size := get("SIZE")
	buf := make([]byte, size)
	last := &buf[size-1]
	if c.Rank() == 0 {
		for at := 0; at+8 < size; at += page {
			binary.LittleEndian.PutUint64(buf[at:], uint64(at))
		}
		*last = 0xa5
		if err := c.Send(ctx, 1, 0, buf); err != nil {
			return err
		}
	} else {
		status, err := c.Recv(ctx, 0, 0, buf)
		if err != nil || status.Bytes != size || *last != 0xa5 {
			return errors.Join(err, fmt.Errorf("got %d bytes that end in %#x", status.Bytes, *last))
		}
		for at := 0; at+8 < size; at += page {
			if got := binary.LittleEndian.Uint64(buf[at:]); got != uint64(at) {
				return fmt.Errorf("offset %d holds the page from %d", at, got)
			}
		}
	}
	extra := statusKiB("VmHWM") - size>>10
	fmt.Printf("rank %d needed %d KiB beside its buffer\n", c.Rank(), extra)
	if extra > spareKiB {
		return errors.New("that is too much")
	}
	return nil
}

func TestHugeMessage(t *testing.T) {
	for _, d := range []device{"shm", "tcp"} {
		spec := d.spec("huge", 2, set("SIZE", 4<<30+1))
		spec.Limit = 2 * time.Minute
		t.Log(d, jobtest.Run(t, spec).Output())
	}
}

// inMountNamespace is a wrapper that runs a script in a rank's own mount namespace, and then the rank.
func inMountNamespace(script string, wrapper ...string) []string {
	return append([]string{"unshare", "--mount", "--propagation", "private", "sh", "-ec", script + `; exec "$@"`, "sh"}, wrapper...)
}

func TestContainer(t *testing.T) {
	const (
		tinyShm  = "mount -t tmpfs -o size=4k tiny /dev/shm"
		readOnly = "for folder in / /tmp /dev/shm; do ! mountpoint -q $folder || mount -o remount,bind,ro $folder; done; ! touch /tmp/gobtl-probe 2>/dev/null || exit 9"
	)
	// The test binary's folder is closed to other users, so they run it through a descriptor.
	nobody := []string{"sh", "-c", `exec setpriv --reuid 65534 --regid 65534 --clear-groups /proc/self/fd/9 9<"$0"`}
	for name, wrapper := range map[string][]string{
		"TinyShm":      inMountNamespace(tinyShm),
		"ReadOnly":     inMountNamespace(readOnly),
		"Unprivileged": nobody,
		"OwnPIDs":      {"unshare", "--pid", "--fork", "--kill-child"},
		"All":          inMountNamespace(tinyShm+"; "+readOnly, nobody...),
	} {
		t.Run(name, func(t *testing.T) {
			for _, d := range []device{anyDevice, "shm", "tcp"} {
				for _, deny := range []int{0, int(syscall.EPERM)} {
					spec := d.spec("all to all", 3, set("DENY", deny))
					spec.Wrapper = wrapper
					jobtest.Run(t, spec)
				}
			}
		})
	}
}

func TestKilledJobLeavesNoFile(t *testing.T) {
	onHostDevices(t, func(t *testing.T, d device) {
		folder := t.TempDir()
		spec := d.spec("churn", 3, append(moment(0, syscall.SIGSTOP), set("DELAY", 50*time.Millisecond), "TMPDIR="+folder, "HOME="+folder, "XDG_RUNTIME_DIR="+folder)...)
		spec.Wrapper = inMountNamespace(`mount --bind "$HOME" /dev/shm; cd "$HOME"`)
		job := jobtest.Start(t, spec)
		awaitStop(t, job)
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			for rank := range spec.Ranks {
				job.Signal(rank, signal)
			}
		}
		require.Error(t, job.Wait())
		left, err := os.ReadDir(folder)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestCPUQuota(t *testing.T) {
	root, file, halfCore := "/sys/fs/cgroup", "cpu.max", "50000 100000"
	if _, err := os.Stat("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"); err == nil {
		root, file, halfCore = "/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "50000"
	}
	group := filepath.Join(root, fmt.Sprint("gobtl-test-", os.Getpid()))
	require.NoError(t, os.Mkdir(group, 0o755))
	t.Cleanup(func() { assert.NoError(t, os.Remove(group)) })
	require.NoError(t, os.WriteFile(filepath.Join(group, file), []byte(halfCore), 0))
	onHostDevices(t, func(t *testing.T, d device) {
		spec := d.spec("token", 8, set("LAPS", 500))
		spec.Wrapper = []string{"sh", "-ec", `echo $$ >"$0/cgroup.procs"; exec "$1"`, group}
		t.Log(jobtest.Run(t, spec).Await(hopLine)[0])
	})
}
