package faults

import (
	"os"
	"regexp"
	"strconv"
)

// descriptors returns what a process has open, by number. The process is an id or "self".
func descriptors(process string) map[string]string {
	folder := "/proc/" + process + "/fd/"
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

// statusKiB returns one of a process's memory figures.
func statusKiB(process, field string) int {
	status, err := os.ReadFile("/proc/" + process + "/status")
	must(err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(status)[1]))
	must(err)
	return kib
}
