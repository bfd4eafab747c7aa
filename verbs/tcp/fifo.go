package tcp

// A fifo is a queue that grows on demand, so an idle peer pays for no depth.
type fifo[T any] struct {
	slots      []T // length is 0 or a power of two
	head, tail uint
}

func (f *fifo[T]) len() int { return int(f.tail - f.head) }

// at returns the i-th oldest element, which stays put until the next push.
func (f *fifo[T]) at(i int) *T { return &f.slots[(f.head+uint(i))&uint(len(f.slots)-1)] }

func (f *fifo[T]) push(v T) {
	if f.len() == len(f.slots) {
		f.grow()
	}
	*f.at(f.len()) = v
	f.tail++
}

func (f *fifo[T]) pop() T {
	slot := f.at(0)
	v := *slot
	*slot = *new(T)
	f.head++
	return v
}

func (f *fifo[T]) grow() {
	slots := make([]T, max(4, 2*len(f.slots)))
	for i := range f.len() {
		slots[i] = *f.at(i)
	}
	*f = fifo[T]{slots: slots, tail: uint(f.len())}
}
