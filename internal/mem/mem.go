// Package mem holds the unsafe views of memory and the processor hints that
// the message path needs.
package mem

import (
	"sync/atomic"
	"unsafe"
)

// CacheLine is the unit in which processors pass memory between them.
const CacheLine = 64

// Bytes views the elements of s as bytes. T must hold no pointers.
func Bytes[T any](s []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(element)))
}

// Slice views the start of b as n elements. T must hold no pointers, and b must be aligned for it.
func Slice[T any](b []byte, n int) []T {
	b = b[:n*SizeOf[T]()]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), n)
}

// SizeOf is the size of one T in bytes.
func SizeOf[T any]() int {
	var element T
	return int(unsafe.Sizeof(element))
}

// At views the bytes at offset as a T, which must hold no pointers and be aligned there.
func At[T any](b []byte, offset int) *T {
	var element T
	return (*T)(unsafe.Pointer(unsafe.SliceData(b[offset : offset+int(unsafe.Sizeof(element)) : len(b)])))
}

// Word views the 8 bytes at offset, which must be aligned, as an atomic word.
func Word(b []byte, offset int) *atomic.Uint64 { return At[atomic.Uint64](b, offset) }

// Address is where b starts. It stays true only for memory off the stack that the caller keeps alive.
func Address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// Within reports whether inner lies inside outer, and at which offset.
func Within(inner, outer []byte) (offset int, ok bool) {
	at := Address(inner) - Address(outer)
	return int(at), at <= uintptr(len(outer)) && len(inner) <= len(outer)-int(at)
}

// AlignUp rounds n up to a multiple of unit, which is a power of two.
func AlignUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }
