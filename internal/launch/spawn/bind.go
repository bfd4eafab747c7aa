package spawn

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A binder hands out the CPUs that the calling thread may use.
type binder struct {
	allowed unix.CPUSet
	cpus    []int // one of each core, then their sibling threads
}

func newBinder() (*binder, error) {
	b := &binder{}
	if err := unix.SchedGetaffinity(0, &b.allowed); err != nil {
		return nil, fmt.Errorf("read the CPUs to bind to: %w", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < b.allowed.Count(); cpu++ {
		if b.allowed.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	b.cpus = coresFirst(cpus, coreOf)
	return b, nil
}

// coreOf names a CPU's core. Where the topology is hidden all names are
// empty, which leaves the CPUs in numerical order.
func coreOf(cpu int) string {
	siblings, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
	return string(siblings)
}

func coresFirst(cpus []int, coreOf func(cpu int) string) []int {
	seen, thread := map[string]int{}, map[int]int{}
	for _, cpu := range cpus {
		core := coreOf(cpu)
		thread[cpu] = seen[core]
		seen[core]++
	}
	slices.SortStableFunc(cpus, func(a, b int) int { return thread[a] - thread[b] })
	return cpus
}

// pin moves the calling thread, which must be locked, to a rank's CPU. A
// process started from it is bound from its first instruction.
func (b *binder) pin(rank int) error {
	var one unix.CPUSet
	one.Set(b.cpus[rank%len(b.cpus)])
	return unix.SchedSetaffinity(0, &one)
}

func (b *binder) unpin() error { return unix.SchedSetaffinity(0, &b.allowed) }
