package bench

import (
	"context"
	"fmt"
	"slices"

	"github.com/gobtl/gobtl/btl"
)

// The tags that a measurement uses.
const (
	tagData = iota + 1
	tagReply
	tagControl
)

// A Group is the ranks that take part in a measurement, seen from one of them.
// While they measure, tags 1 to 3 between them are taken.
type Group struct {
	Comm *btl.Comm

	ranks []int
	self  int // index in ranks
}

// NewGroup returns the group of the given ranks of c, or of all if none is
// given. Each member passes the same list; other ranks do not call it.
func NewGroup(c *btl.Comm, ranks ...int) (Group, error) {
	ranks = slices.Clone(ranks)
	if len(ranks) == 0 {
		for rank := range c.Size() {
			ranks = append(ranks, rank)
		}
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(ranks)))
	if len(distinct) < len(ranks) || distinct[0] < 0 || distinct[len(distinct)-1] >= c.Size() {
		return Group{}, fmt.Errorf("bench: %v are not distinct ranks from 0 to %d", ranks, c.Size()-1)
	}
	self := slices.Index(ranks, c.Rank())
	if self < 0 {
		return Group{}, fmt.Errorf("bench: rank %d is not in the group %v", c.Rank(), ranks)
	}
	return Group{c, ranks, self}, nil
}

// Size is the number of members.
func (g Group) Size() int { return len(g.ranks) }

// Partner is the rank that this one is paired with.
func (g Group) Partner() int { return g.after(g.Size() / 2) }

// Initiates reports whether this rank is the first of its pair.
func (g Group) Initiates() bool { return g.self < g.Size()/2 }

func (g Group) after(distance int) int { return g.ranks[(g.self+distance)%g.Size()] }

// barrier is a dissemination barrier, which releases all members about together.
func (g Group) barrier(ctx context.Context) error {
	for distance := 1; distance < g.Size(); distance *= 2 {
		_, err := g.Comm.SendRecv(ctx, g.after(distance), tagControl, []byte{}, g.after(g.Size()-distance), tagControl, []byte{})
		if err != nil {
			return err
		}
	}
	return nil
}

// share gives every member the elements of all, end to end in the group's order.
func share[T any](ctx context.Context, g Group, mine ...T) ([]T, error) {
	all := make([]T, len(mine)*g.Size())
	if g.self != 0 {
		_, err := g.Comm.SendRecv(ctx, g.ranks[0], tagControl, mine, g.ranks[0], tagControl, all)
		return all, err
	}
	copy(all, mine)
	for i, rank := range g.ranks[1:] {
		if _, err := g.Comm.Recv(ctx, rank, tagControl, all[(i+1)*len(mine):][:len(mine)]); err != nil {
			return nil, err
		}
	}
	for _, rank := range g.ranks[1:] {
		if err := g.Comm.Send(ctx, rank, tagControl, all); err != nil {
			return nil, err
		}
	}
	return all, nil
}
