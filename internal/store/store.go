// Package store has the containers of the message path. Their zero values are
// ready, they allocate nothing in a steady state, and the caller locks.
package store

import "iter"

// A Queue is first in, first out.
type Queue[T any] struct {
	items      []T // a power of two of them
	head, tail uint
}

// Len is the number of items.
func (q *Queue[T]) Len() int { return int(q.tail - q.head) }

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.Len() == len(q.items) {
		grown := make([]T, max(4, 2*len(q.items)))
		for i := range q.Len() {
			grown[i] = *q.At(i)
		}
		q.items, q.head, q.tail = grown, 0, q.tail-q.head
	}
	q.tail++
	*q.At(q.Len() - 1) = item
}

// At points to the item i places from the front, until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.items[(q.head+uint(i))&uint(len(q.items)-1)] }

// Pop removes the front item, which must exist.
func (q *Queue[T]) Pop() (item T) {
	front := q.At(0)
	item, *front = *front, item
	q.head++
	return item
}

// A Table numbers objects, so that a peer can name them.
type Table[ID ~uint32, T any] struct {
	items []*T
	free  []ID
}

// Len is the number of items.
func (t *Table[ID, T]) Len() int { return len(t.items) - len(t.free) }

// Add returns the item's number.
func (t *Table[ID, T]) Add(item *T) ID {
	if len(t.free) == 0 {
		t.items = append(t.items, item)
		return ID(len(t.items) - 1)
	}
	id := t.free[len(t.free)-1]
	t.free = t.free[:len(t.free)-1]
	t.items[id] = item
	return id
}

// Get returns the item with that number, or nil.
func (t *Table[ID, T]) Get(id ID) *T {
	if int(id) >= len(t.items) {
		return nil
	}
	return t.items[id]
}

// Replace gives an item's number to another.
func (t *Table[ID, T]) Replace(id ID, item *T) { t.items[id] = item }

// Remove frees an item's number.
func (t *Table[ID, T]) Remove(id ID) {
	t.items[id] = nil
	t.free = append(t.free, id)
}

// All yields every item. The caller may remove items meanwhile.
func (t *Table[ID, T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, item := range t.items {
			if item != nil && !yield(item) {
				return
			}
		}
	}
}

// Spares keeps objects for reuse.
type Spares[T any] struct{ items []*T }

// Get returns a kept object, or nil.
func (s *Spares[T]) Get() *T {
	last := len(s.items) - 1
	if last < 0 {
		return nil
	}
	item := s.items[last]
	s.items[last] = nil
	s.items = s.items[:last]
	return item
}

// Put keeps an object, unless there are limit of them already.
func (s *Spares[T]) Put(item *T, limit int) {
	if len(s.items) < limit {
		s.items = append(s.items, item)
	}
}
