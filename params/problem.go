package params

import (
	"fmt"
	"strings"
)

// Severity says what follows from a problem.
type Severity string

// The severities, worst first.
const (
	Error   Severity = "error"   // stops start-up
	Warning Severity = "warning" // printed at start-up
	Note    Severity = "note"    // only Check reports it
)

// A Problem is a mistake, or a likely one, in a file, a variable or an option.
type Problem struct {
	Severity Severity `json:"severity"`
	Source   string   `json:"source,omitempty"` // the file, if it is in one
	Line     int      `json:"line,omitempty"`
	Section  string   `json:"section,omitempty"`
	Message  string   `json:"message"`
}

// Error is "site.ini:12: [QLogic] message", less the parts that do not apply.
func (p Problem) Error() string {
	var b strings.Builder
	switch {
	case p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.Source, p.Line)
	case p.Source != "":
		fmt.Fprintf(&b, "%s: ", p.Source)
	}
	if p.Section != "" {
		fmt.Fprintf(&b, "[%s] ", p.Section)
	}
	return b.String() + p.Message
}

// A place is where a problem lies. The zero place is outside any file.
type place struct {
	file    string
	line    int
	section string
}

func (p place) atLine(line int) place {
	p.line = line
	return p
}

// A report gathers problems, up to a limit for each severity.
type report struct {
	limit    int
	problems []Problem
	counts   map[Severity]int
}

func newReport(limit int) *report {
	return &report{limit: limit, counts: make(map[Severity]int)}
}

// full reports whether further problems of a severity go unrecorded.
func (r *report) full(severity Severity) bool { return r.counts[severity] > r.limit }

func (r *report) addf(severity Severity, at place, format string, args ...any) {
	if r.full(severity) {
		return
	}
	r.counts[severity]++
	problem := Problem{severity, at.file, at.line, at.section, fmt.Sprintf(format, args...)}
	if r.full(severity) {
		problem = Problem{Severity: severity, Message: fmt.Sprintf("only the first %d %ss are shown", r.limit, severity)}
	}
	r.problems = append(r.problems, problem)
}
