package match

// A node is a place in a circular list.
type node[T any] struct {
	prev, next *node[T]
	item       *T
}

func (n *node[T]) alone() { n.prev, n.next = n, n }

func (n *node[T]) insertBefore(at *node[T]) {
	n.prev, n.next = at.prev, at
	n.prev.next, at.prev = n, n
}

func (n *node[T]) unlink() {
	n.prev.next, n.next.prev = n.next, n.prev
	n.prev, n.next = nil, nil
}

// An index holds a list for each pattern, by its oldest node.
type index[T any] map[Key]*node[T]

func (x index[T]) add(pattern Key, n *node[T]) {
	if oldest := x[pattern]; oldest != nil {
		n.insertBefore(oldest)
		return
	}
	n.alone()
	x[pattern] = n
}

func (x index[T]) remove(pattern Key, n *node[T]) {
	if n.next == n {
		delete(x, pattern)
	} else if x[pattern] == n {
		x[pattern] = n.next
	}
	n.unlink()
}
