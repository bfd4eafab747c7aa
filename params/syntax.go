package params

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"gopkg.in/ini.v1"
)

// A statement is one line of a file that says something, or fails to.
type statement struct {
	line   int
	header bool
	name   string // of the section, or of the key in lower case
	value  string
	err    error
}

// statements parses INI text.
//
// ini.v1 knows neither Open MPI's comments nor line numbers, stops at the first
// bad line, and merges names that repeat. So it is given only well-formed lines
// without comments, each name led by its line number, and in batches, which
// bounds its memory.
func statements(text string) iter.Seq[statement] {
	const batchSize = 16 * kib
	return func(yield func(statement) bool) {
		var batch []byte
		flush := func() bool {
			parsed := parseBatch(batch)
			batch = batch[:0]
			for _, s := range parsed {
				if !yield(s) {
					return false
				}
			}
			return true
		}
		var comments commentStripper
		number := 0
		for line := range strings.Lines(text) {
			number++
			line = comments.strip(line, number)
			if line == "" {
				continue
			}
			if err := checkShape(line); err != nil {
				if !flush() || !yield(statement{line: number, err: err}) {
					return
				}
				continue
			}
			if name, ok := strings.CutPrefix(line, "["); ok {
				batch = fmt.Appendf(batch, "[%d %s\n", number, name)
			} else {
				batch = fmt.Appendf(batch, "%d %s\n", number, line)
			}
			if len(batch) > batchSize && !flush() {
				return
			}
		}
		if flush() && comments.openedAt > 0 {
			yield(statement{line: comments.openedAt, err: errors.New("this /* comment has no */")})
		}
	}
}

func parseBatch(batch []byte) []statement {
	file, err := ini.LoadSources(ini.LoadOptions{
		InsensitiveKeys:         true,
		IgnoreContinuation:      true,
		IgnoreInlineComment:     true,
		PreserveSurroundedQuote: true,
	}, batch)
	if err != nil {
		return []statement{{err: err}}
	}
	var parsed []statement
	add := func(numbered string, header bool, value string) {
		number, name, _ := strings.Cut(numbered, " ")
		line, _ := strconv.Atoi(number)
		parsed = append(parsed, statement{line: line, header: header, name: unquote(name), value: unquote(value)})
	}
	for i, section := range file.Sections() {
		if i > 0 { // the first holds the keys ahead of the batch's first header
			add(section.Name(), true, "")
		}
		for _, key := range section.Keys() {
			add(key.Name(), false, key.Value())
		}
	}
	return parsed
}

// unquote drops the blanks and quotes around text, and a trailing comma.
func unquote(text string) string {
	padding := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(quotes, r) }
	return strings.TrimFunc(strings.TrimSuffix(strings.TrimSpace(text), ","), padding)
}

// checkShape accepts "[name]", "key = value" and, as ibv_devinfo prints it, "key: value".
func checkShape(line string) error {
	if line[0] == '[' {
		if !strings.HasSuffix(line, "]") {
			return fmt.Errorf("%.60q is not a section header; write [name] on a line of its own", line)
		}
		return nil
	}
	i := strings.IndexAny(line, "=:")
	if i <= 0 || line[i] == ':' && strings.ContainsAny(strings.TrimSpace(line[:i]), " \t,") {
		return fmt.Errorf("%.60q is not [name], key = value or a # comment; a value cannot go on over lines", line)
	}
	// These would make ini.v1 read on into the following lines.
	if value := strings.TrimSpace(line[i+1:]); strings.HasPrefix(value, "`") || strings.HasPrefix(value, `"""`) {
		return fmt.Errorf("%.60q has backquotes or triple quotes; remove them", line)
	}
	return nil
}

// A commentStripper removes #, ;, // and /* */ comments from successive lines.
type commentStripper struct {
	openedAt int // the line of an unclosed /*, or 0
}

var (
	// A header's name may hold anything, comment marks included.
	header = regexp.MustCompile(`^\s*\[.*?\]`)

	// In "4115;4117" the semicolon is a mistaken comma. It stays in the value
	// to be refused there, since dropping the rest would go unnoticed.
	mistakenComma = regexp.MustCompile(`(?i)^\S; ?(0x[0-9a-f]+|\d+|shm|tcp|verbs|\w+_[\d*]+|[psx],\w+)\s*($|[,;:#])`)
)

func (c *commentStripper) strip(rest string, number int) string {
	var kept strings.Builder
	for blank := true; rest != ""; {
		if c.openedAt > 0 {
			var closed bool
			if _, rest, closed = strings.Cut(rest, "*/"); closed {
				c.openedAt = 0
			}
			continue
		}
		from := 0
		if blank {
			from = len(header.FindString(rest))
		}
		at := commentStart(rest, from)
		blank = blank && strings.TrimSpace(rest[:at]) == ""
		kept.WriteString(rest[:at])
		var block bool
		if rest, block = strings.CutPrefix(rest[at:], "/*"); !block {
			break
		}
		kept.WriteByte(' ')
		c.openedAt = number
	}
	return strings.TrimSpace(kept.String())
}

// commentStart returns where the first comment in line[from:] starts, or len(line).
func commentStart(line string, from int) int {
	for i := from; i < len(line); i++ {
		switch rest := line[i:]; {
		case rest[0] == '#', strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"):
			return i
		case rest[0] == ';':
			if i > from && mistakenComma.MatchString(line[i-1:]) {
				return len(line)
			}
			return i
		}
	}
	return len(line)
}
