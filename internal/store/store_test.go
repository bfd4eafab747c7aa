package store_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/internal/store"
)

func TestQueueActsLikeASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q store.Queue[int]
		var want []int
		for i, choice := range rapid.SliceOfN(rapid.IntRange(0, 2), 50, 200).Draw(t, "choices") {
			if choice == 2 && len(want) > 0 {
				require.Equal(t, want[0], q.Pop())
				want = want[1:]
			} else {
				q.Push(i)
				want = append(want, i)
				require.Equal(t, want[len(want)/2], *q.At(len(want) / 2))
			}
			require.Equal(t, len(want), q.Len())
		}
	})
}

func TestTableActsLikeAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table store.Table[uint32, int]
		want := map[uint32]*int{}
		for i, id := range rapid.SliceOfN(rapid.Uint32Range(0, 12), 20, 100).Draw(t, "ids") {
			require.Equal(t, want[id], table.Get(id))
			switch {
			case want[id] == nil:
				id = table.Add(&i)
				require.NotContains(t, want, id)
				want[id] = &i
			case i%3 == 0:
				table.Replace(id, &i)
				want[id] = &i
			default:
				table.Remove(id)
				delete(want, id)
			}
			require.Equal(t, len(want), table.Len())
		}
		require.ElementsMatch(t, slices.Collect(maps.Values(want)), slices.Collect(table.All()))
	})
}

func TestSparesKeepNoMoreThanTheLimit(t *testing.T) {
	var spares store.Spares[int]
	spares.Put(new(1), 1)
	spares.Put(new(2), 1)
	require.Equal(t, new(1), spares.Get())
	require.Nil(t, spares.Get())
}
