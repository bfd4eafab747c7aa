package match

import (
	"cmp"
	"slices"
)

// A Receive is an entry of Posted. It is part of its Owner.
type Receive[T any] struct {
	Pattern Key
	indexed bool
	Owner   *T
	order   uint64 // among the indexed
	node    node[Receive[T]]
}

// Posted holds the receives that wait for a message.
//
// Invariant: every indexed receive is older than every fresh one.
type Posted[T any] struct {
	fresh   node[Receive[T]]
	count   int
	index   index[Receive[T]]
	indexed int
	byShape [shapes]int // of the indexed
	order   uint64
}

// Init readies the queue, which must not move afterwards.
func (p *Posted[T]) Init() {
	p.fresh.alone()
	p.index = index[Receive[T]]{}
}

// Len is the number of receives.
func (p *Posted[T]) Len() int { return p.count }

// Add appends a receive.
func (p *Posted[T]) Add(r *Receive[T]) {
	last := p.fresh.prev
	r.node.prev, r.node.next, r.node.item = last, &p.fresh, r
	last.next, p.fresh.prev = &r.node, &r.node
	p.count++
}

// Remove takes out a receive that is in the queue.
func (p *Posted[T]) Remove(r *Receive[T]) {
	p.count--
	if !r.indexed {
		r.node.unlink()
		return
	}
	r.indexed = false
	p.indexed--
	p.byShape[r.Pattern.shape()]--
	p.index.remove(r.Pattern, &r.node)
}

// Front returns the oldest receive if it is at hand, which saves Take's call. It may return nil.
func (p *Posted[T]) Front() *Receive[T] {
	if p.indexed > 0 {
		return nil
	}
	return p.fresh.next.item
}

// Pop removes r, which Front has just returned.
func (p *Posted[T]) Pop(r *Receive[T]) {
	p.count--
	next := r.node.next
	p.fresh.next, next.prev = next, &p.fresh
}

// Take removes the oldest receive that accepts a message, and returns its owner or nil.
func (p *Posted[T]) Take(message Key) *T {
	r := p.search(message)
	if r == nil {
		return nil
	}
	p.Remove(r)
	return r.Owner
}

func (p *Posted[T]) search(message Key) (oldest *Receive[T]) {
	for s := shape(0); s < shapes && p.indexed > 0; s++ {
		if p.byShape[s] == 0 {
			continue
		}
		if n := p.index[s.pattern(message)]; n != nil && (oldest == nil || n.item.order < oldest.order) {
			oldest = n.item
		}
	}
	for n := p.fresh.next; oldest == nil && n != &p.fresh; {
		r := n.item
		n = n.next
		if r.Pattern.Accepts(message) {
			oldest = r
		} else if p.count > short {
			p.order++
			p.indexed++
			r.indexed, r.order = true, p.order
			r.node.unlink()
			p.index.add(r.Pattern, &r.node)
			p.byShape[r.Pattern.shape()]++
		}
	}
	return oldest
}

// All returns the owners of all receives, oldest first.
func (p *Posted[T]) All() []*T {
	var all []*Receive[T]
	for _, oldest := range p.index {
		all = append(all, oldest.item)
		for n := oldest.next; n != oldest; n = n.next {
			all = append(all, n.item)
		}
	}
	slices.SortFunc(all, func(a, b *Receive[T]) int { return cmp.Compare(a.order, b.order) })
	owners := make([]*T, 0, p.count)
	for _, r := range all {
		owners = append(owners, r.Owner)
	}
	for n := p.fresh.next; n != &p.fresh; n = n.next {
		owners = append(owners, n.item.Owner)
	}
	return owners
}
