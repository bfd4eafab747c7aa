package params

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

var (
	errNotNumber  = errors.New("not a whole number")
	errOutOfRange = errors.New("out of range")
)

// parseNumber reads decimal, or hexadecimal after 0x. It refuses a leading
// zero where that matters, since Open MPI reads octal there and people do not.
func parseNumber(text string) (int, error) {
	digits, base := strings.ToLower(text), 10
	if hex, ok := strings.CutPrefix(digits, "0x"); ok && !strings.ContainsAny(hex, "+-") {
		digits, base = hex, 16
	}
	n, err := strconv.ParseInt(digits, base, 0)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errOutOfRange
	case err != nil:
		return 0, errNotNumber
	}
	if octal, err := strconv.ParseInt(text, 0, 0); err == nil && octal != n {
		return 0, fmt.Errorf("a leading zero could mean octal, so write %d or %d", n, octal)
	}
	return int(n), nil
}

// Every unit is a power of 1024, as in Open MPI and UCX.
var sizeWithUnit = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmgtKMGT])(?i:i?b?)|(?i:b|bytes?))$`)

// parseSize reads a number with an optional unit: 4096, 4K, 64KiB, 1.5 MB.
func parseSize(text string) (int, error) {
	n, err := parseNumber(text)
	if !errors.Is(err, errNotNumber) {
		return n, err
	}
	match := sizeWithUnit.FindStringSubmatch(text)
	if match == nil {
		return 0, errors.New("not a size")
	}
	unit := int64(1)
	if match[2] != "" {
		unit = kib << (10 * strings.Index("kmgt", strings.ToLower(match[2])))
	}
	size, _ := new(big.Rat).SetString(match[1])
	size.Mul(size, big.NewRat(unit, 1))
	switch {
	case !size.IsInt():
		return 0, errors.New("not a whole number of bytes")
	case size.Cmp(big.NewRat(math.MaxInt, 1)) > 0:
		return 0, errOutOfRange
	}
	return int(size.Num().Int64()), nil
}

// formatSize writes n with the largest unit that divides it.
func formatSize(n int) string {
	unit := ""
	for _, larger := range "KMGT" {
		if n == 0 || n%kib != 0 {
			break
		}
		n, unit = n/kib, string(larger)
	}
	return strconv.Itoa(n) + unit
}
