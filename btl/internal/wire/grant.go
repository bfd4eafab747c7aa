package wire

// A Grant returns room to the peer: receives that were posted again, in its low
// 12 bits, and ring space that was read, in the rest.
type Grant uint32

const (
	creditBits = 12

	// MaxCredits is the most receives that a peer may be promised.
	MaxCredits = 1<<creditBits - 1

	// RingUnit is the number of bytes in which ring space is returned.
	RingUnit = 64
)

// NewGrant returns credits and ringBytes, which is a multiple of RingUnit below 64 MiB.
func NewGrant(credits, ringBytes int) Grant { return Grant(ringBytes/RingUnit<<creditBits | credits) }

// Credits is the number of receives returned.
func (g Grant) Credits() int { return int(g & MaxCredits) }

// RingBytes is the ring space returned.
func (g Grant) RingBytes() int { return int(g>>creditBits) * RingUnit }
