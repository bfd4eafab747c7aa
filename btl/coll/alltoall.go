package coll

import (
	"cmp"
	"context"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/mem"
)

// Alltoall sends block r of send to rank r, and puts what rank r sends into
// block r of recv. Both have Size blocks of one length, and must not overlap.
func Alltoall[T any](ctx context.Context, c *btl.Comm, send, recv []T) error {
	k := call{operation: alltoall, length: len(send)}
	if err := cmp.Or(k.prepare[T](ctx, c), k.checkLength("recv", len(recv), len(send)), k.checkApart(send, recv)); err != nil {
		return err
	}
	if len(send)%k.size != 0 {
		return k.errorf("send has %d elements: want a multiple of the %d ranks, or use Alltoallv", len(send), k.size)
	}
	return c.Collective(func(c *btl.Collective) error {
		if k.in(c).bytes() <= k.size*alltoallLimit {
			return k.alltoallForwarding(send, recv)
		}
		l := k.evenLayout(len(send))
		return k.alltoallDirectly(l, send, l, recv)
	})
}

// Alltoallv is Alltoall with sendCounts[r] elements for rank r, and recvCounts[r] from it.
func Alltoallv[T any](ctx context.Context, c *btl.Comm, send []T, sendCounts []int, recv []T, recvCounts []int) error {
	k := call{operation: alltoallv}
	if err := k.prepare[T](ctx, c); err != nil {
		return err
	}
	out, sendErr := k.countedLayout("sendCounts", sendCounts)
	in, recvErr := k.countedLayout("recvCounts", recvCounts)
	if err := cmp.Or(sendErr, recvErr, k.checkLength("send", len(send), out.total), k.checkLength("recv", len(recv), in.total), k.checkApart(send, recv)); err != nil {
		return err
	}
	if sends, receives := sendCounts[k.rank], recvCounts[k.rank]; sends != receives {
		return k.errorf("rank %d sends itself %d elements and receives %d: want the same", k.rank, sends, receives)
	}
	return c.Collective(func(c *btl.Collective) error {
		if err := k.in(c).alltoallDirectly(out, send, in, recv); err != nil {
			return err
		}
		// Only its receiver sees that a block has the wrong length. This tells the rest.
		return k.agree()
	})
}

func (k *call) checkApart[T any](send, recv []T) error {
	a, b := mem.Bytes(send), mem.Bytes(recv)
	if max(mem.Address(a), mem.Address(b)) < min(mem.Address(a)+uintptr(len(a)), mem.Address(b)+uintptr(len(b))) {
		return k.errorf("send and recv overlap: give each its own memory")
	}
	return nil
}

func (k *call) alltoallDirectly[T any](out layout, send []T, in layout, recv []T) error {
	if err := k.agree(); err != nil {
		return err
	}
	copy(in.block(recv, k.rank), out.block(send, k.rank))
	for distance := 1; distance < k.size; distance++ {
		to, from := k.partners(distance)
		if err := k.exchange(to, out.block(send, to), from, in.block(recv, from)); err != nil {
			return err
		}
	}
	return nil
}

// alltoallForwarding is Bruck's algorithm, within the opening rounds. A block
// that has d ranks to go moves in the rounds whose distances add up to d. On each
// rank it rests where the block from d ranks away will end.
func (k *call) alltoallForwarding[T any](send, recv []T) error {
	n := len(send) / k.size
	place := func(d int) []T { return recv[(k.rank+d)%k.size*n:][:n] }
	for d := range k.size {
		to, _ := k.partners(d)
		copy(place(d), send[to*n:])
	}
	packed := k.scratch[T](len(send)) // at most half of the blocks move in a round
	for distance := 1; distance < k.size; distance *= 2 {
		out := packed[:0]
		for d := distance; d < k.size; d = (d + 1) | distance {
			out = append(out, place(d)...)
		}
		in := packed[len(out):][:len(out)]
		to, from := k.partners(distance)
		if err := k.exchange(to, out, from, in); err != nil {
			return err
		}
		for d := distance; d < k.size; d = (d + 1) | distance {
			in = in[copy(place(d), in):]
		}
	}
	return nil
}
