package devices

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

// A host is what choosing knows of a machine.
type host struct {
	ports     [families]func() ([]verbs.Port, error) // each asks its provider once, when first called
	whyHidden func() error                           // why the kernel has adapters that are not among ports
	sys       fs.FS                                  // as mounted on /sys
	cpus      unix.CPUSet                            // where this process may run
}

func thisHost() host {
	h := host{whyHidden: sync.OnceValue(whyHidden), sys: os.DirFS("/sys")}
	for f, provider := range providers {
		h.ports[f] = sync.OnceValues(provider.ports)
	}
	_ = unix.SchedGetaffinity(0, &h.cpus) // with none known, every node is equally far
	return h
}

// kernelAdapters names the adapters without loading a library.
func (h host) kernelAdapters() []string {
	entries, _ := fs.ReadDir(h.sys, "class/infiniband") // missing unless there is a driver
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

const (
	nodesDir        = "devices/system/node"
	unknownDistance = math.MaxInt
)

// distanceTo is the NUMA distance to a node from the nearest of this process's CPUs.
func (h host) distanceTo(node int) int {
	nodes := h.numbered(nodesDir, "node")
	row, _ := fs.ReadFile(h.sys, fmt.Sprintf("%s/node%d/distance", nodesDir, node))
	distances := strings.Fields(string(row)) // one for each of nodes
	nearest := unknownDistance
	for i, from := range nodes[:min(len(nodes), len(distances))] {
		distance, err := strconv.Atoi(distances[i])
		if err == nil && slices.ContainsFunc(h.numbered(fmt.Sprintf("%s/node%d", nodesDir, from), "cpu"), h.cpus.IsSet) {
			nearest = min(nearest, distance)
		}
	}
	return nearest
}

// numbered returns, in order, each N for which dir has an entry prefixN.
func (h host) numbered(dir, prefix string) []int {
	entries, _ := fs.ReadDir(h.sys, dir) // a kernel without NUMA has none
	var numbers []int
	for _, entry := range entries {
		digits, ok := strings.CutPrefix(entry.Name(), prefix)
		if n, err := strconv.Atoi(digits); ok && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}
