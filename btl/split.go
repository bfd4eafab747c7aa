package btl

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gobtl/gobtl/btl/internal/wire"
)

// contextsPerComm is one for the program's messages and the next for collectives.
const contextsPerComm = 2

// Dup returns a Comm of the same ranks with a message space of its own, for a
// library or for collectives that run side by side. Every rank calls it, as a collective.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) { return c.Split(ctx, 0, c.rank) }

// Split divides the ranks into new Comms, one for each color, and numbers them
// by key and then by their rank here. A rank whose color is NoRank gets nil.
// Every rank calls it, as a collective.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if color < 0 && color != NoRank {
		return nil, fmt.Errorf("gobtl: split with color %d: want 0 or more, or NoRank", color)
	}
	type application struct{ Color, Key, Rank, Context int }
	e := c.engine
	e.mu.Lock()
	context, err := e.newContext(), c.closedError()
	e.mu.Unlock()
	if err != nil {
		return nil, err
	}

	// Each round doubles the number of applications that a rank knows.
	all := make([]application, c.size)
	all[0] = application{color, key, c.rank, int(context)}
	err = c.Collective(func(c *Collective) error {
		for known := 1; known < c.size; known *= 2 {
			count := min(known, c.size-known)
			to, from := (c.rank+c.size-known)%c.size, (c.rank+known)%c.size
			status, err := c.SendRecv(ctx, to, MaxTag, all[:count], from, AnyTag, all[known:known+count])
			if err != nil {
				return err
			} else if status.Tag != MaxTag {
				return fmt.Errorf("gobtl: split: rank %d is in another collective; all ranks must call them in the same order", from)
			}
		}
		return nil
	})
	if err != nil || color == NoRank {
		return nil, err
	}

	all = slices.DeleteFunc(all, func(a application) bool { return a.Color != color })
	slices.SortFunc(all, func(a, b application) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Rank, b.Rank)) })
	g := &group{rankOf: make(map[int]int, len(all))}
	for rank, a := range all {
		jobRank, _ := c.member(a.Rank)
		g.members, g.rankOf[jobRank] = append(g.members, member{jobRank, wire.Context(a.Context)}), rank
	}
	return e.newComm(g.rankOf[e.rank], len(all), context, g), nil
}

func (e *engine) newContext() wire.Context {
	e.contexts += contextsPerComm
	return e.contexts - contextsPerComm
}

// newComm needs no lock.
func (e *engine) newComm(rank, size int, context wire.Context, g *group) *Comm {
	twin := &Comm{engine: e, rank: rank, size: size, context: context + 1}
	if g != nil {
		twin.group = &group{members: g.members, rankOf: g.rankOf, offset: 1}
	}
	return &Comm{engine: e, rank: rank, size: size, context: context, group: g, collective: &Collective{Comm: twin}}
}
