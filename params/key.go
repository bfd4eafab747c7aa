package params

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Key describes one setting, or one condition of an entry.
type Key struct {
	Name    string `json:"name"`
	Default string `json:"default"` // as it would be written in a file
	Valid   string `json:"valid"`   // the values that it takes, in words
	Help    string `json:"help"`
	JobWide bool   `json:"job_wide"` // one value serves all devices

	parse func(text string) (setter, error)
	read  func(*Settings) Value
}

// A setter stores one checked value.
type setter func(*Settings)

// Keys returns every setting, in the manual's order.
func Keys() []Key { return slices.Clone(table) }

const envPrefix = "GOBTL_"

// Variable is the environment variable that sets the key.
func (k Key) Variable() string { return envPrefix + strings.ToUpper(k.Name) }

func findKey(name string) (Key, bool) {
	i := slices.IndexFunc(table, func(k Key) bool { return k.Name == name })
	if i < 0 {
		return Key{}, false
	}
	return table[i], true
}

// A kind is a type of value, with its range and its spelling.
type kind[T any] struct {
	valid  string
	parse  func(string) (T, error)
	format func(T) string // parse reads it back
	scalar bool           // JSON shows the number or boolean, not the text
}

// errInvalid is a parser's error when the list of valid values says it all.
var errInvalid = errors.New("not valid")

// check parses text, and on failure says what is valid.
func (k kind[T]) check(text string) (T, error) {
	value, err := k.parse(text)
	if err != nil {
		err = fmt.Errorf("%w; use %s", err, k.valid)
	}
	return value, err
}

func (k kind[T]) key(name, fallback string, field func(*Settings) *T, help string) Key {
	return Key{
		Name: name, Default: fallback, Valid: k.valid, Help: help,
		parse: func(text string) (setter, error) {
			value, err := k.check(text)
			return func(s *Settings) { *field(s) = value }, err
		},
		read: func(s *Settings) Value {
			value := Value{Key: name, Text: k.format(*field(s))}
			value.json = value.Text
			if k.scalar {
				value.json = *field(s)
			}
			return value
		},
	}
}

func (k kind[T]) jobKey(name, fallback string, field func(*Settings) *T, help string) Key {
	key := k.key(name, fallback, field, help)
	key.JobWide = true
	return key
}
