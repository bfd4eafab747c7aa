package btl

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrPeerLost matches every [PeerError].
	ErrPeerLost = errors.New("peer lost")

	// ErrTruncated says that a message did not fit the receiver's buffer, which
	// holds its start. The sender sees no error.
	ErrTruncated = errors.New("message truncated")

	// ErrClosed ends calls on a Comm that is closed, and the receives that were pending then.
	ErrClosed = errors.New("gobtl: the Comm is closed")

	errFinished  = errors.New("it has finished")
	errAbandoned = errors.New("it has closed this Comm, or a collective has failed there")
	errAlone     = errors.New("no other rank is running")
	errOverlap   = errors.New("gobtl: the two buffers of SendRecv overlap; receive into another one")
)

// A PeerError ends an operation that depends on a rank which has died, cannot
// be reached, or has finished without doing its part.
type PeerError struct {
	Rank   int    // in the Comm that Run or Open gave; AnySource if no other rank is running
	Host   string // empty if the two ranks never met
	Device string // this end's device for that rank, if there was one
	Cause  error
}

func (e *PeerError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "gobtl: %v", ErrPeerLost)
	if e.Rank != AnySource {
		fmt.Fprintf(&b, ": rank %d", e.Rank)
	}
	if e.Host != "" {
		fmt.Fprintf(&b, " on %s", e.Host)
	}
	if e.Device != "" {
		fmt.Fprintf(&b, " over %s", e.Device)
	}
	fmt.Fprintf(&b, ": %v", e.Cause)
	return b.String()
}

// Unwrap returns ErrPeerLost and the cause.
func (e *PeerError) Unwrap() []error { return []error{ErrPeerLost, e.Cause} }
