package params

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rs/zerolog"
)

// within narrows parse to the values from low to high.
func within[T cmp.Ordered](low, high T, parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && (value < low || value > high) {
			err = errOutOfRange
		}
		return value, err
	}
}

func counts(low, high int) kind[int] {
	valid := fmt.Sprintf("%d to %d", low, high)
	if high == math.MaxInt {
		valid = fmt.Sprintf("%d or more", low)
	}
	return kind[int]{valid, within(low, high, parseNumber), strconv.Itoa, true}
}

func sizes(low, high int) kind[int] {
	valid := fmt.Sprintf("%s to %s bytes", formatSize(low), formatSize(high))
	return kind[int]{valid, within(low, high, parseSize), formatSize, true}
}

func durations(low, high time.Duration) kind[time.Duration] {
	parse := func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil {
			return 0, errors.New("not a time with a unit (us, ms, s, m or h)")
		}
		return d, nil
	}
	format := strings.NewReplacer("h0m0s", "h", "m0s", "m", "µ", "u").Replace
	text := func(d time.Duration) string { return format(d.String()) }
	return kind[time.Duration]{text(low) + " to " + text(high), within(low, high, parse), text, false}
}

func oneOf[T ~string](choices ...T) kind[T] {
	names := make(map[string]T)
	var words []string
	for _, choice := range choices {
		names[strings.ToLower(string(choice))] = choice
		words = append(words, string(choice))
	}
	return kind[T]{either(words), named(names), func(choice T) string { return string(choice) }, false}
}

// named parses the keys of names, in any letter case.
func named[T any](names map[string]T) func(string) (T, error) {
	return func(text string) (T, error) {
		value, ok := names[strings.ToLower(text)]
		if !ok {
			return value, errInvalid
		}
		return value, nil
	}
}

// either joins two or more words as "a, b or c".
func either(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// splitList splits at commas and blanks, and drops empty items and quotes.
func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return r == ',' || unicode.IsSpace(r) || strings.ContainsRune(quotes, r)
	})
}

const quotes = "\"'“”‘’"

var mtus = kind[int]{
	valid: "256, 512, 1024, 2048 or 4096",
	parse: func(text string) (int, error) {
		mtu, err := parseSize(text)
		if err == nil && !slices.Contains([]int{256, 512, 1024, 2048, 4096}, mtu) {
			err = errInvalid
		}
		return mtu, err
	},
	format: strconv.Itoa,
	scalar: true,
}

var partitionKeys = kind[int]{
	valid:  "0 to 0xffff",
	parse:  within(0, math.MaxUint16, parseNumber),
	format: func(key int) string { return fmt.Sprintf("%#x", key) },
	scalar: true,
}

var onOff = kind[bool]{
	valid: "on or off (also 1/0, yes/no, true/false)",
	parse: func(text string) (bool, error) {
		switch strings.ToLower(text) {
		case "on", "yes", "y", "true", "enabled":
			return true, nil
		case "off", "no", "n", "false", "disabled":
			return false, nil
		}
		// Open MPI takes any number but 0 as on.
		n, err := parseNumber(text)
		if err != nil {
			return false, errInvalid
		}
		return n != 0, nil
	},
	format: func(on bool) string {
		if on {
			return "on"
		}
		return "off"
	},
	scalar: true,
}

var logLevels = kind[zerolog.Level]{
	valid: "trace, debug, info, warn, error or disabled",
	parse: named(map[string]zerolog.Level{
		"trace": zerolog.TraceLevel, "debug": zerolog.DebugLevel, "info": zerolog.InfoLevel,
		"warn": zerolog.WarnLevel, "warning": zerolog.WarnLevel, "error": zerolog.ErrorLevel,
		"fatal": zerolog.FatalLevel, "panic": zerolog.PanicLevel,
		"disabled": zerolog.Disabled, "off": zerolog.Disabled,
	}),
	format: zerolog.Level.String,
}

var deviceLists = kind[[]string]{
	valid: "a list such as shm,mlx5_0:2,tcp:eth1",
	parse: func(text string) ([]string, error) {
		names := splitList(text)
		switch {
		case len(names) == 0:
			return nil, errors.New("no device is named")
		case strings.Contains(text, ";"):
			return nil, errors.New("a semicolon does not separate names")
		}
		return names, nil
	},
	format: func(names []string) string { return strings.Join(names, ",") },
}

var portRanges = kind[PortRange]{
	valid: "any, or LOW-HIGH within 1 to 65535",
	parse: func(text string) (PortRange, error) {
		if strings.EqualFold(text, "any") || text == "0" {
			return PortRange{}, nil
		}
		first, last, isRange := strings.Cut(text, "-")
		if !isRange {
			last = first
		}
		low, err := within(1, math.MaxUint16, parseNumber)(strings.TrimSpace(first))
		if err != nil {
			return PortRange{}, err
		}
		high, err := within(low, math.MaxUint16, parseNumber)(strings.TrimSpace(last))
		return PortRange{uint16(low), uint16(high)}, err
	},
	format: func(r PortRange) string {
		if r == (PortRange{}) {
			return "any"
		}
		return fmt.Sprintf("%d-%d", r.Low, r.High)
	},
}
