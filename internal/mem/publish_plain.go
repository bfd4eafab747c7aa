//go:build amd64 && !race

package mem

import (
	"sync/atomic"
	"unsafe"
)

// Publish stores v after every earlier store. An amd64 keeps stores in order by
// itself, so this avoids the locked exchange of an atomic store.
func Publish(word *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(word)) = v }
