//go:build !race

package vector

import (
	"reflect"

	"golang.org/x/sys/cpu"

	"github.com/gobtl/gobtl/internal/mem"
)

// stride is the bytes that one turn of an assembly loop adds.
const stride = 128

// Add sets dst[i] to a[i] + b[i] for as many leading elements as it can, and
// returns how many. a and b are at least as long as dst, which may be either of them.
func Add[T any](dst, a, b []T) int {
	n := len(dst) * mem.SizeOf[T]() &^ (stride - 1)
	if n == 0 || !cpu.X86.HasAVX2 {
		return 0
	}
	z, x, y := mem.Bytes(dst)[:n], mem.Bytes(a)[:n], mem.Bytes(b)[:n]
	switch reflect.TypeFor[T]().Kind() {
	case reflect.Float32, reflect.Complex64:
		addFloat32(z, x, y)
	case reflect.Float64, reflect.Complex128:
		addFloat64(z, x, y)
	case reflect.Int8, reflect.Uint8:
		addInt8(z, x, y)
	case reflect.Int16, reflect.Uint16:
		addInt16(z, x, y)
	case reflect.Int32, reflect.Uint32:
		addInt32(z, x, y)
	case reflect.Int64, reflect.Uint64, reflect.Int, reflect.Uint, reflect.Uintptr:
		addInt64(z, x, y)
	default:
		return 0
	}
	return n / mem.SizeOf[T]()
}

// These need AVX2 and three slices of one length, a positive multiple of stride. Any alignment will do.

//go:noescape
func addFloat32(dst, a, b []byte)

//go:noescape
func addFloat64(dst, a, b []byte)

//go:noescape
func addInt8(dst, a, b []byte)

//go:noescape
func addInt16(dst, a, b []byte)

//go:noescape
func addInt32(dst, a, b []byte)

//go:noescape
func addInt64(dst, a, b []byte)
