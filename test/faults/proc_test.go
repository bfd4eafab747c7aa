package faults

import (
	"os"
	"regexp"
	"strconv"
)

// descriptors returns what this process has open, by number.
func descriptors() map[string]string {
	const folder = "/proc/self/fd/"
	entries, err := os.ReadDir(folder)
	must(err)
	open := map[string]string{}
	for _, entry := range entries {
		if target, err := os.Readlink(folder + entry.Name()); err == nil {
			open[entry.Name()] = target
		}
	}
	return open
}

// statusKiB returns one of this process's memory figures.
func statusKiB(field string) int {
	status, err := os.ReadFile("/proc/self/status")
	must(err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)[1]))
	must(err)
	return kib
}
