package spawn

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// An Exit is how one rank ended.
type Exit struct {
	Rank   int
	Status syscall.WaitStatus
}

func (e Exit) String() string { return describe([]Exit{e}) }

// A Failure lists the ranks that failed, leaving out those that Run ended
// because of them. The likeliest cause comes first.
type Failure struct{ Exits []Exit }

// newFailure takes exits in the order seen. A survivor can notice a death and
// exit before the death is seen here, so deaths by signal go to the front.
func newFailure(exits []Exit) *Failure {
	var killed, exited []Exit
	for _, e := range exits {
		if e.Status.Signaled() {
			killed = append(killed, e)
		} else {
			exited = append(exited, e)
		}
	}
	return &Failure{append(killed, exited...)}
}

func (f *Failure) Error() string {
	var clauses []string
	for rest := slices.Clone(f.Exits); len(rest) > 0; {
		status := rest[0].Status
		alike := slices.DeleteFunc(slices.Clone(rest), func(e Exit) bool { return e.Status != status })
		rest = slices.DeleteFunc(rest, func(e Exit) bool { return e.Status == status })
		clauses = append(clauses, describe(alike))
	}
	return strings.Join(clauses, "; ")
}

// ExitCode is the first rank's status as a shell would give it.
func (f *Failure) ExitCode() int {
	status := f.Exits[0].Status
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// describe words the end of ranks that all have the same status.
func describe(alike []Exit) string {
	const mostNamed = 8
	slices.SortFunc(alike, func(a, b Exit) int { return a.Rank - b.Rank })
	var numbers []string
	for _, e := range alike[:min(len(alike), mostNamed)] {
		numbers = append(numbers, strconv.Itoa(e.Rank))
	}
	who, was := "rank "+numbers[0], "was"
	if len(alike) > 1 {
		who, was = "ranks "+strings.Join(numbers, ", "), "were"
	}
	if len(alike) > mostNamed {
		who += fmt.Sprintf(" and %d more", len(alike)-mostNamed)
	}
	status := alike[0].Status
	if status.Signaled() {
		return fmt.Sprintf("%s %s killed by %s", who, was, cmp.Or(unix.SignalName(status.Signal()), status.Signal().String()))
	}
	return fmt.Sprintf("%s exited with status %d", who, status.ExitStatus())
}
