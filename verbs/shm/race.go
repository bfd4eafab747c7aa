//go:build race

package shm

import "sync/atomic"

var deliveries atomic.Uint64

// showOrderToRaceDetector makes a send happen before its receive for ranks that
// share a process. The detector ignores atomics on mapped memory.
func showOrderToRaceDetector() { deliveries.Add(1) }
