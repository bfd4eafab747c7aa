package match_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/wire"
)

type item struct {
	number  int
	key     match.Key
	receive match.Receive[item]
	message match.Message[item]
}

// drawKey returns an envelope if lowest is 0, and a pattern if it is match.Any.
func drawKey(t *rapid.T, lowest int32) match.Key {
	field := rapid.Int32Range(lowest, 2)
	return match.Key{Context: wire.Context(rapid.IntRange(0, 1).Draw(t, "context")), Source: field.Draw(t, "source"), Tag: field.Draw(t, "tag")}
}

func accepts(pattern, m match.Key) bool {
	return pattern.Context == m.Context && slices.Contains([]int32{match.Any, m.Source}, pattern.Source) && slices.Contains([]int32{match.Any, m.Tag}, pattern.Tag)
}

// first removes and returns the first item that is wanted, or nil.
func first(items *[]*item, wanted func(*item) bool) (found *item) {
	if i := slices.IndexFunc(*items, wanted); i >= 0 {
		found = (*items)[i]
		*items = slices.Delete(*items, i, i+1)
	}
	return found
}

func TestPostedActsLikeAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var posted match.Posted[item]
		posted.Init()
		var want []*item
		for range 200 {
			switch choice := rapid.IntRange(0, 7).Draw(t, "choice"); {
			case choice < 4 || len(want) == 0:
				r := &item{key: drawKey(t, match.Any)}
				r.receive.Pattern, r.receive.Owner = r.key, r
				posted.Add(&r.receive)
				want = append(want, r)
			case choice < 7:
				key := drawKey(t, 0)
				require.Same(t, first(&want, func(r *item) bool { return accepts(r.key, key) }), posted.Take(key))
			default:
				i := rapid.IntRange(0, len(want)-1).Draw(t, "cancelled")
				posted.Remove(&want[i].receive)
				want = slices.Delete(want, i, i+1)
			}
			require.Equal(t, len(want), posted.Len())
		}
		require.True(t, slices.Equal(want, posted.All()))
	})
}

func TestUnexpectedActsLikeAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var unexpected match.Unexpected[item]
		unexpected.Init()
		var want, taken []*item
		for number := range 200 {
			switch choice := rapid.IntRange(0, 7).Draw(t, "choice"); {
			case choice < 4:
				m := &item{number: number, key: drawKey(t, 0)}
				m.message.Key, m.message.Owner = m.key, m
				unexpected.Add(&m.message)
				require.Less(t, m.message.Arrival(), unexpected.NextArrival())
				want = append(want, m)
			case choice < 7 || len(taken) == 0:
				pattern := drawKey(t, match.Any)
				m := first(&want, func(m *item) bool { return accepts(pattern, m.key) })
				require.Same(t, m, unexpected.Find(pattern))
				if m != nil {
					unexpected.Remove(&m.message)
					taken = append(taken, m)
				}
			default:
				unexpected.Restore(&taken[0].message)
				want, taken = append(want, taken[0]), taken[1:]
				slices.SortFunc(want, func(a, b *item) int { return a.number - b.number })
			}
			require.Equal(t, len(want), unexpected.Len())
		}
		require.True(t, slices.Equal(want, slices.Collect(unexpected.All())))
	})
}
