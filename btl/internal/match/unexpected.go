package match

import "iter"

// A Message is an entry of Unexpected. It is part of its Owner.
type Message[T any] struct {
	Key     Key
	Owner   *T
	order   uint64
	arrival node[Message[T]]
	indexed [shapes]node[Message[T]] // linked where the message is in that shape's index
}

// Arrival numbers the messages in the order that they were added.
func (m *Message[T]) Arrival() uint64 { return m.order }

// Unexpected holds the messages that wait for a receive.
//
// Invariant: the index of a shape holds just the messages before its cursor.
type Unexpected[T any] struct {
	arrivals node[Message[T]]
	count    int
	order    uint64
	index    [shapes]index[Message[T]]
	cursor   [shapes]*node[Message[T]] // the last message indexed, or the list's head
}

// Init readies the queue, which must not move afterwards.
func (u *Unexpected[T]) Init() {
	u.arrivals.alone()
	for s := range shapes {
		u.index[s], u.cursor[s] = index[Message[T]]{}, &u.arrivals
	}
}

// Len is the number of messages.
func (u *Unexpected[T]) Len() int { return u.count }

// NextArrival is above the Arrival of every message so far.
func (u *Unexpected[T]) NextArrival() uint64 { return u.order + 1 }

// Add appends a message.
func (u *Unexpected[T]) Add(m *Message[T]) {
	u.order++
	u.count++
	m.order, m.arrival.item = u.order, m
	m.arrival.insertBefore(&u.arrivals)
}

// Restore puts a removed message back in its old place. That is rare, so it
// simply drops the indexes, which later searches build again.
func (u *Unexpected[T]) Restore(m *Message[T]) {
	next := &u.arrivals
	for n := u.arrivals.prev; n != &u.arrivals; n = n.prev {
		clear(n.item.indexed[:])
		if n.item.order > m.order {
			next = n
		}
	}
	for s := range shapes {
		clear(u.index[s])
		u.cursor[s] = &u.arrivals
	}
	u.count++
	m.arrival.insertBefore(next)
}

// Remove takes out a message that is in the queue.
func (u *Unexpected[T]) Remove(m *Message[T]) {
	for s := range shapes {
		if m.indexed[s].next == nil {
			continue
		}
		u.index[s].remove(s.pattern(m.Key), &m.indexed[s])
		if u.cursor[s] == &m.arrival {
			u.cursor[s] = m.arrival.prev
		}
	}
	u.count--
	m.arrival.unlink()
}

// Find returns the owner of the oldest message that a pattern accepts, or nil.
func (u *Unexpected[T]) Find(pattern Key) *T {
	if u.count <= short {
		for n := u.arrivals.next; n != &u.arrivals; n = n.next {
			if pattern.Accepts(n.item.Key) {
				return n.item.Owner
			}
		}
		return nil
	}
	s := pattern.shape()
	if n := u.index[s][pattern]; n != nil {
		return n.item.Owner
	}
	for n := u.cursor[s].next; n != &u.arrivals; n = n.next {
		m := n.item
		if pattern.Accepts(m.Key) {
			return m.Owner
		}
		m.indexed[s].item = m
		u.index[s].add(s.pattern(m.Key), &m.indexed[s])
		u.cursor[s] = n
	}
	return nil
}

// All yields the owner of each message, oldest first. The caller may remove the one in hand.
func (u *Unexpected[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for n := u.arrivals.next; n != &u.arrivals; {
			m := n.item
			n = n.next
			if !yield(m.Owner) {
				return
			}
		}
	}
}
