package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

func init() {
	programs["all to all"], programs["gather"], programs["strangers"], programs["greedy"] = allToAll, gather, strangers, greedy

	scenarios["AllDialAtOnce"] = func(t *testing.T, d device) { jobtest.Run(t, d.spec("all to all", 6)) }
}

// confine applies the limits that a test has set for this rank's process.
func confine() {
	if errno := get("DENY"); errno != 0 {
		denyCrossMemory(unix.Errno(errno))
	}
	if os.Getenv("PMI_RANK") != strconv.Itoa(victim) {
		return
	}
	if spare := get("DESCRIPTORS"); spare != 0 {
		limit(unix.RLIMIT_NOFILE, len(descriptors())+spare)
	}
	if size := get("FILE_SIZE"); size != 0 {
		limit(unix.RLIMIT_FSIZE, size)
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func limit(resource, value int) {
	must(unix.Setrlimit(resource, &unix.Rlimit{Cur: uint64(value), Max: uint64(value)}))
}

// denyCrossMemory does to this process what a container's seccomp profile does.
func denyCrossMemory(errno unix.Errno) {
	const equals = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: equals, K: unix.SYS_PROCESS_VM_READV, Jt: 2},
		{Code: equals, K: unix.SYS_PROCESS_VM_WRITEV, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, err := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); err != 0 {
		panic(err)
	}
}

// allToAll has every rank send to every other at once.
func allToAll(ctx context.Context, c *btl.Comm) error {
	for tag, size := range []int{8, large} {
		var sent []btl.Request
		data := pattern(tag, size)
		for rank := range c.Size() {
			sent = append(sent, c.Isend(rank, tag, data))
		}
		for rank := range c.Size() {
			if err := receive(ctx, c, rank, tag, size); err != nil {
				return err
			}
		}
		if err := btl.WaitAll(ctx, sent...); err != nil {
			return err
		}
	}
	return nil
}

func TestCrossMemoryDenied(t *testing.T) {
	for _, errno := range []unix.Errno{unix.EPERM, unix.ENOSYS} {
		for _, d := range []device{"shm", "model:qlogic"} {
			job := jobtest.Run(t, d.spec("all to all", 3, set("DENY", int(errno))))
			assert.LessOrEqual(t, strings.Count(job.Output(), "process_vm"), 3, "each rank says so once at most:\n%s", job.Output())
		}
	}
}

// gather has the victim hear from every rank, or of it. Nobody leaves because of
// a failure, and the first and last rank check that they still reach each other.
func gather(ctx context.Context, c *btl.Comm) error {
	report := func(err error) {
		if err != nil {
			fmt.Printf("error at %d: %q\n", c.Rank(), err)
		}
	}
	if c.Rank() != victim {
		report(errors.Join(send(ctx, c, victim, 0, 8), receive(ctx, c, victim, 0, 8)))
		if last := c.Size() - 1; c.Rank()%last == 0 {
			return swap(ctx, c, last-c.Rank(), 0, 8)
		}
		return nil
	}
	for heard := map[int]bool{}; len(heard) < c.Size()-1; {
		status, err := c.Recv(ctx, btl.AnySource, 0, make([]byte, 8))
		if lost, ok := errors.AsType[*btl.PeerError](err); ok && lost.Rank != btl.AnySource {
			status.Source = lost.Rank
		} else if err == nil {
			err = send(ctx, c, status.Source, 0, 8)
		} else {
			report(err)
			return wantLost(err, btl.AnySource)
		}
		heard[status.Source] = true
		report(err)
	}
	return nil
}

// With each further descriptor the victim gets a step further, from reading its settings to its last connection.
func TestTooFewDescriptors(t *testing.T) {
	onHostDevices(t, func(t *testing.T, d device) {
		for spare := 1; spare < 26; spare += 1 + spare/16 {
			t.Run(strconv.Itoa(spare), func(t *testing.T) {
				t.Parallel()
				job := jobtest.Start(t, d.spec("gather", 6, set("DESCRIPTORS", spare)))
				err := job.Wait()
				if strings.Contains(job.Output(), "gobtl: start:") {
					job.Await("^failed: gobtl: start: (?s:.*)ulimit -n")
					return
				}
				if err != nil { // Close may be the first to tell a rank
					for _, line := range regexp.MustCompile(`(?m)^(failed|panic|fatal error): .*`).FindAllString(job.Output(), -1) {
						assert.Regexp(t, "^failed: gobtl: close: .*ulimit -n", line, job.Output())
					}
					job.Await("^failed: ")
				}
				if !strings.Contains(job.Output(), "error at") {
					return
				}
				job.Await(`^(error at 1: .*ulimit -n|.*ulimit -n.* rank=1$)`)
				// A victim that could open no connection has no way to say why.
				if !strings.Contains(job.Output(), "this rank is cut off") {
					for _, line := range regexp.MustCompile(`(?m)^error at [^1].*`).FindAllString(job.Output(), -1) {
						assert.Regexp(t, "ulimit -n|it has finished", line, job.Output()) // its goodbye may overtake the reason
					}
				}
			})
		}
	})
}

func TestTooLittleSharedMemory(t *testing.T) {
	for _, size := range []int{4 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20} {
		job := jobtest.Start(t, device("shm").spec("all to all", 3, set("FILE_SIZE", size)))
		if job.Wait() != nil {
			job.Await("^failed: (?s:.*)ulimit -f")
		}
		jobtest.Run(t, anyDevice.spec("all to all", 3, set("FILE_SIZE", size)))
	}
}

// greedy asks for more than its address space has room for, and carries on.
func greedy(ctx context.Context, c *btl.Comm) error {
	limit(unix.RLIMIT_AS, (statusKiB("VmSize")+1<<20)<<10)
	fmt.Println("refused:", outcome(c.Alloc[byte](2<<30)))
	return allToAll(ctx, c)
}

func TestTooLittleAddressSpace(t *testing.T) {
	onHostDevices(t, func(t *testing.T, d device) { jobtest.Run(t, d.spec("greedy", 2)).AwaitN(2, "^refused: .*ulimit -v") })
}

// strangers has ranks 0 and 1, which share no device, dial each other. Rank 2 reaches both, and loses neither.
func strangers(ctx context.Context, c *btl.Comm) error {
	if c.Rank() == 2 {
		return errors.Join(swap(ctx, c, 0, 1, 8), swap(ctx, c, 1, 1, 8), swap(ctx, c, 0, 2, large), swap(ctx, c, 1, 2, large))
	}
	err := swap(ctx, c, 1-c.Rank(), 0, 8)
	fmt.Println("told:", err)
	return errors.Join(wantLost(err, 1-c.Rank()), swap(ctx, c, 2, 1, 8), swap(ctx, c, 2, 2, large))
}

func TestNoDeviceInCommon(t *testing.T) {
	for round := range 10 {
		t.Run(strconv.Itoa(round), func(t *testing.T) {
			t.Parallel()
			job := jobtest.Run(t, jobtest.Spec{Program: "strangers", Ranks: 3, Wrapper: []string{
				"bash", "-c", `devices=(shm tcp shm,tcp); GOBTL_DEVICES=${devices[PMI_RANK]} exec "$0"`,
			}})
			job.AwaitN(2, "^told: .*no device reaches it.*GOBTL_DEVICES")
		})
	}
}
