package params

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gobtl/gobtl/verbs"
)

// ParseID reads a vendor id or a part id: decimal, or hexadecimal after 0x.
// For one that could be read in several ways, the error shows the spellings.
func ParseID(text string) (uint32, error) {
	digits, prefixed := strings.CutPrefix(strings.ToLower(text), "0x")
	hex, hexErr := strconv.ParseUint(digits, 16, 32)
	decimal, decimalErr := strconv.ParseUint(text, 10, 32)
	switch {
	case prefixed && hexErr == nil:
		return uint32(hex), nil
	case decimalErr == nil && (text[0] != '0' || decimal < 10):
		return uint32(decimal), nil
	case hexErr != nil:
		return 0, fmt.Errorf("%.40q is not an id; write a number up to %#x, such as 4115 or 0x02c9", text, uint32(math.MaxUint32))
	case decimalErr != nil:
		return 0, fmt.Errorf("%.40q is not decimal; if it is hexadecimal, write 0x%.40s or %d", text, text, hex)
	}
	spellings := []string{fmt.Sprintf("0x%.40s if it is hexadecimal", text), fmt.Sprintf("%d if decimal", decimal)}
	if octal, err := strconv.ParseUint(text, 8, 32); err == nil {
		spellings = append(spellings, fmt.Sprintf("%d if octal, as Open MPI reads it", octal))
	}
	return 0, fmt.Errorf("%.40q can be read in several ways; write %s", text, either(spellings))
}

// An idSet is the value of vendor_id or vendor_part_id.
type idSet struct {
	all bool     // written as *
	ids []uint32 // sorted
}

func parseIDs(text string) (idSet, error) {
	items := splitList(text)
	if len(items) == 0 {
		return idSet{}, errors.New("no id is given; write a list of numbers, or *")
	}
	var set idSet
	for _, item := range items {
		if item == "*" {
			set.all = true
			continue
		}
		id, err := ParseID(item)
		if err != nil {
			return idSet{}, err
		}
		set.ids = append(set.ids, id)
	}
	slices.Sort(set.ids)
	return set, nil
}

// lists reports whether id is written out, which * is not.
func (s idSet) lists(id uint32) bool {
	_, found := slices.BinarySearch(s.ids, id)
	return found
}

func (s idSet) hasVendor(id uint32) bool { return s.all && verbs.IsAdapter(id) || s.lists(id) }
func (s idSet) hasPart(id uint32) bool   { return s.all || s.lists(id) }
