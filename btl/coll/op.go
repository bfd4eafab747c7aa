package coll

import "github.com/gobtl/gobtl/btl/coll/internal/vector"

// An Op sets each dst[i] to the combination of a[i] and b[i]. The three have one
// length, which may be any part of the buffer, and dst may be a or b.
//
// It must be associative, but need not be commutative: a always stands for lower
// ranks than b. Every rank passes the same Op, which must not keep the slices
// or call the Comm.
type Op[T any] func(dst, a, b []T)

// Integer is the types that the bitwise operations take.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Real is the types that Min and Max take.
type Real interface{ Integer | ~float32 | ~float64 }

// Number is the types that Sum and Prod take.
type Number interface {
	Real | ~complex64 | ~complex128
}

// Sum adds. Integers wrap round.
func Sum[T Number](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := vector.Add(dst, a, b); i < len(dst); i++ {
		dst[i] = a[i] + b[i]
	}
}

// Prod multiplies.
func Prod[T Number](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// Min takes the lesser, or NaN if either is.
func Min[T Real](dst, a, b []T) {
	for i := range dst {
		dst[i] = min(a[i], b[i])
	}
}

// Max takes the greater, or NaN if either is.
func Max[T Real](dst, a, b []T) {
	for i := range dst {
		dst[i] = max(a[i], b[i])
	}
}

// And is bitwise and.
func And[T Integer](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] & b[i]
	}
}

// Or is bitwise or.
func Or[T Integer](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] | b[i]
	}
}

// Xor is bitwise exclusive or.
func Xor[T Integer](dst, a, b []T) {
	for i := range dst {
		dst[i] = a[i] ^ b[i]
	}
}
