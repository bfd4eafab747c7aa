package params

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	goodIDs = map[string][]uint32{
		"4115": {4115}, "0x02c9": {713}, "0X0002C9": {713}, "0": {0}, "007": {7}, "0008": {8}, "0xffffffff": {1<<32 - 1},
		"3, 0x2 1,": {1, 2, 3},
	}
	badIDs = map[string]string{
		"02c9": "write 0x02c9 or 713", "15b3": "write 0x15b3 or 5555",
		"0123": "0x0123 if it is hexadecimal, 123 if decimal or 83 if octal", "0089": "0x0089 if it is hexadecimal or 89 if decimal",
		",": "no id", "0x": "not an id", "-1": "not an id", "+1": "not an id", "4294967296": "not an id", "0x100000000": "not an id",
		"1_000": "not an id", "41*": "not an id", "15b3:1013": "not an id", "4115.0": "not an id",
	}
	goodSizes = map[string]int{
		"0": 0, "-1": -1, "4096": 4096, "0x1000": 4096, "4K": 4096, "4kb": 4096, "64KiB": 64 << 10, "64 Ki": 64 << 10,
		"1.5 MB": 3 << 19, "2G": 2 << 30, "1T": 1 << 40, "96 bytes": 96, "07": 7, "089": 89, "010K": 10 << 10,
	}
	badSizes = map[string]string{
		"": "not a size", "K": "not a size", "4X": "not a size", "4,096": "not a size", "4.096": "not a size", "-4K": "not a size",
		"0x-1": "not a size", "1e3": "not a size", "4\u212a": "not a size", "0.1K": "whole number of bytes", "0512": "write 512 or 330",
		"9999999999T": "out of range", "99999999999999999999": "out of range",
	}
	goodQueues = map[string]string{
		"Auto": "auto", "P,65536,64": "P,65536,64", "p , 4K , 8 ,:": "P,4096,8", "S,128,": "S,128,256",
		"X,128,256,192,128": "S,128,256,192,128", "P,128,256,,32,4": "P,128,256,,32,4",
		"P,128,256,192,128:S,65536,1024,1008,64,256,16": "P,128,256,192,128:S,65536,1024,1008,64,256,16",
	}
	badQueues = map[string]string{
		"": "P, S or X", "Q,1,2": "P, S or X", "P,128": "a size and a count", "P,,8": "size must be", "P,0,8": "size must be",
		"P,128,0": "count must be", "P,128,8,8": "low watermark must be from 0 to 7", "P,128,8,4,0": "credit window",
		"S,128,8,4,2,9": "initial count must be from 0 to 8", "P,128,8,4,2,1,1": "more than 5 numbers",
		"P,128,8::S,256,8": "queue 2", strings.Repeat("P,128,8:", 17): "more than 16 queues",
	}
)

func checkParser[T any](t *testing.T, parse func(string) (T, error), good map[string]T, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		got, err := parse(text)
		if assert.NoError(t, err, "%q", text) {
			assert.Equal(t, want, got, "%q", text)
		}
	}
	for text, want := range bad {
		_, err := parse(text)
		assert.ErrorContains(t, err, want, "%q", text)
	}
}

// respell parses text, and writes the value in its usual spelling.
func respell[T any](k kind[T]) func(string) (string, error) {
	return func(text string) (string, error) {
		value, err := k.parse(text)
		return k.format(value), err
	}
}

func TestIDs(t *testing.T) {
	checkParser(t, func(text string) ([]uint32, error) {
		set, err := parseIDs(text)
		return set.ids, err
	}, goodIDs, badIDs)
}

func TestSizes(t *testing.T)  { checkParser(t, parseSize, goodSizes, badSizes) }
func TestQueues(t *testing.T) { checkParser(t, respell(queueLists), goodQueues, badQueues) }

func TestOtherKinds(t *testing.T) {
	checkParser(t, onOff.parse, map[string]bool{"YES": true, "on": true, "2": true, "False": false, "0": false}, map[string]string{"of": "not valid"})
	checkParser(t, respell(portRanges), map[string]string{"ANY": "any", "5000 - 5010": "5000-5010", "80": "80-80"},
		map[string]string{"9-8": "out of range", "1-65536": "out of range", "-5": "not a whole number"})
	checkParser(t, respell(durations(0, 1<<60)), map[string]string{"500 µs": "500us", "120S": "2m", "1h": "1h", "10m30s": "10m30s", "0": "0s"},
		map[string]string{"30": "with a unit", "-1s": "out of range"})
}

func addSeeds[T any](f *testing.F, good map[string]T, bad map[string]string) {
	for text := range good {
		f.Add(text)
	}
	for text := range bad {
		f.Add(text)
	}
}

func FuzzIDs(f *testing.F) {
	addSeeds(f, goodIDs, badIDs)
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parseIDs(text)
		if err != nil {
			return
		}
		// Whatever is accepted means the same to a reader with C's rules.
		for _, item := range splitList(text) {
			if id, err := strconv.ParseUint(item, 0, 32); err == nil {
				assert.True(t, set.lists(uint32(id)), "%q lacks %d", text, id)
			}
		}
	})
}

func FuzzSize(f *testing.F) {
	addSeeds(f, goodSizes, badSizes)
	f.Fuzz(func(t *testing.T, text string) {
		size, err := parseSize(text)
		if err != nil || strings.HasPrefix(text, "-") {
			return
		}
		again, err := parseSize(formatSize(size))
		require.NoError(t, err)
		assert.Equal(t, size, again)
	})
}

func FuzzQueues(f *testing.F) {
	addSeeds(f, goodQueues, badQueues)
	f.Fuzz(func(t *testing.T, text string) {
		queues, err := parseQueues(text)
		if err != nil {
			return
		}
		for _, q := range queues {
			assert.True(t, q.Size > 0 && q.Count > 0, "%+v", q)
		}
		again, err := parseQueues(queues.String())
		require.NoError(t, err)
		assert.Equal(t, queues, again)
	})
}
