package coll

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// sumMatchesTheLoop tries any length and alignment, with dst apart and as either operand.
func sumMatchesTheLoop[T Number](element *rapid.Generator[T]) func(*testing.T) {
	return rapid.MakeCheck(func(t *rapid.T) {
		first, n := rapid.IntRange(0, 7).Draw(t, "first"), rapid.SampledFrom([]int{0, 1, 15, 16, 31, 32, 33, 100, 128, 270}).Draw(t, "n")
		operand := rapid.SliceOfN(element, first+n+1, first+n+1)
		a, b := operand.Draw(t, "a"), operand.Draw(t, "b")
		dst := [][]T{a, b, make([]T, len(a))}[rapid.IntRange(0, 2).Draw(t, "dst")]
		want := slices.Clone(dst)
		for i := first; i < first+n; i++ {
			want[i] = a[i] + b[i]
		}
		Sum(dst[first:][:n], a[first:][:n], b[first:][:n])
		require.Equal(t, want, dst)
	})
}

func TestSumMatchesThePlainLoop(t *testing.T) {
	type celsius float32
	t.Run("float32", sumMatchesTheLoop(rapid.Float32()))
	t.Run("float64", sumMatchesTheLoop(rapid.Float64()))
	t.Run("named", sumMatchesTheLoop(rapid.Map(rapid.Float32(), func(x float32) celsius { return celsius(x) })))
	t.Run("complex64", sumMatchesTheLoop(rapid.Map(rapid.Float32(), func(x float32) complex64 { return complex(x, 1-x) })))
	t.Run("complex128", sumMatchesTheLoop(rapid.Map(rapid.Float64(), func(x float64) complex128 { return complex(x, 1-x) })))
	t.Run("uint8", sumMatchesTheLoop(rapid.Uint8()))
	t.Run("int16", sumMatchesTheLoop(rapid.Int16()))
	t.Run("int32", sumMatchesTheLoop(rapid.Int32()))
	t.Run("int", sumMatchesTheLoop(rapid.Int()))
}

func TestTheOtherOps(t *testing.T) {
	apply := func(op Op[int]) []int {
		dst := make([]int, 2)
		op(dst, []int{12, -1}, []int{10, 3})
		return dst
	}
	assert.Equal(t, []int{120, -3}, apply(Prod))
	assert.Equal(t, []int{10, -1}, apply(Min))
	assert.Equal(t, []int{12, 3}, apply(Max))
	assert.Equal(t, []int{8, 3}, apply(And))
	assert.Equal(t, []int{14, -1}, apply(Or))
	assert.Equal(t, []int{6, -4}, apply(Xor))

	for _, op := range []Op[float64]{Min, Max} {
		x := []float64{1, math.NaN()}
		op(x, x, []float64{math.NaN(), 1})
		assert.True(t, math.IsNaN(x[0]) && math.IsNaN(x[1]))
	}
}
