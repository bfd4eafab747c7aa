// Package pmi reads and writes the lines of the PMI-1 wire protocol.
package pmi

import (
	"maps"
	"slices"
	"strings"
)

// MaxLine bounds a line in either direction, newline included.
const MaxLine = 4096

// A Message is one line: fields by name, with the command under "cmd".
// Names and values hold no white space.
type Message map[string]string

// Parse splits a line into its fields. A word with no "=" is a field with no value.
func Parse(line string) Message {
	m := Message{}
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		m[name] = value
	}
	return m
}

// Line is the message as it is sent, with the command first.
func (m Message) Line() string {
	fields := []string{"cmd=" + m["cmd"]}
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if name != "cmd" {
			fields = append(fields, name+"="+m[name])
		}
	}
	return strings.Join(fields, " ") + "\n"
}

// Refusal is the reply cmd, failed for the given reason.
func Refusal(cmd, reason string) Message {
	return Message{"cmd": cmd, "rc": "-1", "msg": strings.Join(strings.Fields(reason), "_")}
}

// Refused reports whether a reply is a failure, and why.
func (m Message) Refused() (reason string, refused bool) {
	switch {
	case m["rc"] == "" || m["rc"] == "0":
		return "", false
	case m["msg"] == "":
		return "refused with code " + m["rc"], true
	}
	return strings.ReplaceAll(m["msg"], "_", " "), true
}
