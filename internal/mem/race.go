//go:build race

package mem

import "sync/atomic"

// Race reports whether the race detector is on.
const Race = true

var meeting atomic.Uint64

// ShowOrder tells the race detector that everything before an earlier call has
// happened. It cannot see the order that shared memory and sockets give two
// ranks of one process, and would flag what they hand over.
func ShowOrder() { meeting.Add(1) }
