//go:build !amd64 || race

package mem

import "sync/atomic"

// Publish stores v after every earlier store.
func Publish(word *atomic.Uint64, v uint64) { word.Store(v) }
