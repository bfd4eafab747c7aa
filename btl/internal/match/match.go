// Package match pairs receives with messages, oldest first, at a cost that does
// not grow with the number pending.
//
// Most programs match in order, so both queues are plain lists that are
// searched from the front. What a search passes over goes into a hash index,
// where later searches find it at once.
package match

import "github.com/gobtl/gobtl/btl/internal/wire"

// Any is a receive's wildcard for a source or a tag.
const Any = -1

// short is the length up to which walking a list beats indexing it.
const short = 8

// A Key is a message's envelope, or the pattern of a receive.
type Key struct {
	Context wire.Context
	Source  int32
	Tag     int32
}

// Accepts reports whether a receive with this pattern matches a message.
func (k *Key) Accepts(m Key) bool {
	return k.Context == m.Context && (k.Source == m.Source || k.Source == Any) && (k.Tag == m.Tag || k.Tag == Any)
}

// A shape says which of a pattern's fields are wildcards.
type shape int

const (
	anySource shape = 1 << iota
	anyTag
	shapes
)

func (k *Key) shape() (s shape) {
	if k.Source == Any {
		s |= anySource
	}
	if k.Tag == Any {
		s |= anyTag
	}
	return s
}

// pattern returns the one pattern of this shape that accepts m.
func (s shape) pattern(m Key) Key {
	if s&anySource != 0 {
		m.Source = Any
	}
	if s&anyTag != 0 {
		m.Tag = Any
	}
	return m
}
