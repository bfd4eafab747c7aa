package shm

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// The Yama security module lets only a process's ancestors reach its memory,
// and the descendants of one process that it names. For ranks that is their
// launcher: the parent, or someone further up if they start through wrapper
// scripts. Without Yama, naming fails and is not needed.

// maxGenerations bounds the way up to a launcher. Processes that meet only
// further up, or at init, have too many other relatives to admit.
const maxGenerations = 4

// tracer is the ancestor named so far. It is one for the whole process, and only ever moves up.
var tracer struct {
	sync.Mutex
	generation int // 1 for the parent; 0 for none
}

// admitSiblings lets the parent's descendants reach this process.
func admitSiblings() { nameTracer(os.Getppid(), 1) }

// admit lets a peer reach this process, if the two have a near ancestor in common.
func admit(pid int) {
	tracer.Lock()
	hasYama := tracer.generation > 0
	tracer.Unlock()
	if hasYama && pid > 0 {
		nameTracer(commonAncestor(os.Getpid(), pid))
	}
}

func nameTracer(pid, generation int) {
	tracer.Lock()
	defer tracer.Unlock()
	if pid > 1 && generation > tracer.generation && unix.Prctl(unix.PR_SET_PTRACER, uintptr(pid), 0, 0, 0) == nil {
		tracer.generation = generation
	}
}

// commonAncestor returns the nearest process that both self and peer are or descend
// from, and how many generations it lies above self. It returns zeros if there is none.
func commonAncestor(self, peer int) (pid, generation int) {
	theirs := lineage(peer)
	for generation, pid := range lineage(self) {
		if slices.Contains(theirs, pid) {
			return pid, generation
		}
	}
	return 0, 0
}

// lineage lists a process and its near ancestors, without init.
func lineage(pid int) []int {
	var line []int
	for ; pid > 1 && len(line) <= maxGenerations; pid = parentOf(pid) {
		line = append(line, pid)
	}
	return line
}

// parentOf returns 0 if the parent cannot be told.
func parentOf(pid int) (parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, field, _ := bytes.Cut(status, []byte("\nPPid:"))
	_, _ = fmt.Sscan(string(field), &parent)
	return parent
}
