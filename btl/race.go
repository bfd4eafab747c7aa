//go:build race

package btl

import "sync/atomic"

// The race detector does not see messages, so under RunLocal it would flag
// variables that ranks hand over by sending one. Every post and every finished
// wait therefore meets on one word that it does see.
var meeting atomic.Uint64

func showOrderToRaceDetector() { meeting.Add(1) }
