package report

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const largestInput = 16 << 20

// Read returns the reports in the output of one or more runs, in any Format
// or as the OSU Micro-Benchmarks print them. From text and CSV it takes only
// the title, the unit and each row's size and first figure, and passes over
// lines that belong to no table.
func Read(in io.Reader) ([]Report, error) {
	data, err := io.ReadAll(io.LimitReader(in, largestInput+1))
	if err != nil {
		return nil, err
	}
	if len(data) > largestInput {
		return nil, fmt.Errorf("over %d MiB is too much for benchmark results", largestInput>>20)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff")) // spreadsheets start CSV with it
	read := readTables
	if isJSON(data) {
		read = readJSON
	}
	reports, err := read(data)
	if err != nil {
		return nil, err
	}
	reports = slices.DeleteFunc(reports, func(r Report) bool { return len(r.Rows) == 0 })
	if len(reports) == 0 {
		return nil, errors.New(`no results by message size: expected the output of a btl_* or osu_* benchmark, or rows under a head such as "size,Latency (us)"`)
	}
	return reports, nil
}

// isJSON tells a saved report from text that starts with a line of GOBTL_STATS.
func isJSON(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && !anyColumnHeads.Match(data)
}

func readJSON(data []byte) ([]Report, error) {
	var reports []Report
	for decoder := jsontext.NewDecoder(bytes.NewReader(data)); ; {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			return reports, nil
		}
		if err != nil {
			return nil, err
		}
		report, err := decodeDocument(value)
		if err != nil {
			return nil, err
		}
		reports = append(reports, report)
	}
}

// decodeDocument checks the version first, since another may have other types.
func decodeDocument(value jsontext.Value) (Report, error) {
	var d document
	var versioned struct {
		Version int `json:"format_version"`
	}
	if err := json.Unmarshal(value, &versioned); err != nil {
		return Report{}, err
	}
	switch {
	case versioned.Version == 0:
		return Report{}, errors.New("this JSON has no format_version, so no benchmark's --json wrote it")
	case versioned.Version != Version:
		return Report{}, fmt.Errorf("these results have format_version %d and this gobtl reads %d: use the gobtl that wrote them", versioned.Version, Version)
	}
	if err := json.Unmarshal(value, &d); err != nil {
		return Report{}, err
	}
	if d.Unit != Microseconds && d.Unit != MegabytesPerSecond {
		return Report{}, fmt.Errorf("the unit is %q, not %q or %q", d.Unit, Microseconds, MegabytesPerSecond)
	}
	return d.Report, nil
}

var (
	titleLine      = regexp.MustCompile(`^# (?:gobtl|OSU \S+) (.+?) Test\b`)
	anyColumnHeads = regexp.MustCompile(`(?m)^(?:# *Size\s|size,)`)
	textHeads      = regexp.MustCompile(`^# *Size\s.*?(\(us\)|MB/s)`)
	csvHeads       = regexp.MustCompile(`^size,([^,]*?) *\((us|MB/s)\)`)
)

func readTables(data []byte) ([]Report, error) {
	var (
		reports []Report
		title   string
		inTable bool
	)
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if match := titleLine.FindStringSubmatch(line); match != nil {
			title, inTable = match[1], false
		} else if match := textHeads.FindStringSubmatch(line); match != nil {
			reports, inTable = append(reports, newTable(title, strings.Trim(match[1], "()"))), true
		} else if match := csvHeads.FindStringSubmatch(line); match != nil {
			reports, inTable = append(reports, newTable(match[1], match[2])), true
		} else if fields := splitRow(line); inTable && fields != nil {
			row, err := parseRow(fields)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", i+1, err)
			}
			last := &reports[len(reports)-1]
			last.Rows = append(last.Rows, row)
		}
	}
	return reports, nil
}

func newTable(title, unit string) Report {
	if Unit(unit) == Microseconds {
		return Report{Title: cmp.Or(title, "Latency"), Unit: Microseconds}
	}
	return Report{Title: cmp.Or(title, "Bandwidth"), Unit: MegabytesPerSecond}
}

// splitRow returns the fields of a line that starts with a whole number. A
// launcher's "2 more processes have sent..." is told apart by its second word.
func splitRow(line string) []string {
	fields := strings.FieldsFunc(line, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(fields) == 0 || strings.Trim(fields[0], "0123456789") != "" {
		return nil
	}
	if len(fields) > 3 && unicode.IsLetter(rune(fields[1][0])) {
		return nil
	}
	return fields
}

func parseRow(fields []string) (Row, error) {
	if len(fields) < 2 {
		return Row{}, fmt.Errorf("size %.20s has no figure", fields[0])
	}
	size, sizeErr := strconv.Atoi(fields[0])
	value, valueErr := strconv.ParseFloat(fields[1], 64)
	if sizeErr != nil || valueErr != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return Row{}, fmt.Errorf("%.20q and %.20q are not a size and a figure", fields[0], fields[1])
	}
	return Row{Size: size, Value: value}, nil
}
