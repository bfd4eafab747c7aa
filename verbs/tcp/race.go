//go:build race

package tcp

import "sync/atomic"

var transfers atomic.Uint64

// showOrderToRaceDetector makes a send happen before its receive for ranks that
// share a process. The detector cannot see that in a raw system call.
func showOrderToRaceDetector() { transfers.Add(1) }
