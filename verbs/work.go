package verbs

import (
	"errors"
	"fmt"
)

// An Op is a kind of work request or completion.
type Op uint8

// The first four are posted; all appear in completions.
const (
	OpSend     Op = iota // into the peer's next receive
	OpWrite              // into the peer's memory, without telling it
	OpWriteImm           // a write that also completes the peer's next receive, as OpRecvImm
	OpRead               // from the peer's memory, into one segment
	OpRecv               // a send has arrived
	OpRecvImm            // a write has arrived whole; the receive's buffer is untouched
	OpEvent              // no request: the queue pair or the device has failed
)

// Work is a request for the send queue. A write of no bytes needs no Remote;
// on a fabric, its completion shows that the peer can be reached.
type Work struct {
	ID     WorkID
	Op     Op
	Signal bool // complete in Poll; a failed request may do so regardless
	Inline bool // the bytes are copied during Post; for sends and writes up to Granted.Inline
	Imm    uint32
	Local  []Segment
	Remote Remote
}

// Len is the number of bytes in the local segments.
func (w *Work) Len() (n int) {
	for i := range w.Local {
		n += len(w.Local[i].Bytes)
	}
	return n
}

// Check says why w cannot be posted to a queue pair of the granted capacity,
// on a port whose messages hold up to maxMessage bytes.
func (w *Work) Check(granted Capacity, maxMessage int) error {
	switch n := w.Len(); {
	case w.Op > OpRead:
		return fmt.Errorf("operation %d is not a work request", w.Op)
	case w.Op == OpRead && (w.Inline || len(w.Local) > 1):
		return errors.New("a read takes one segment, and cannot be inline")
	case len(w.Local) > granted.Gather:
		return fmt.Errorf("%d segments exceed the %d granted", len(w.Local), granted.Gather)
	case w.Inline && n > granted.Inline:
		return fmt.Errorf("%d inline bytes exceed the %d granted", n, granted.Inline)
	case n > maxMessage:
		return fmt.Errorf("%d bytes exceed the port's largest message of %d", n, maxMessage)
	}
	return nil
}

// A Receive is a buffer for one incoming send.
type Receive struct {
	ID     WorkID
	Buffer Segment
}

// A WorkID is the caller's name for a request. It is below 1<<63.
type WorkID uint64

// A QPTag is the caller's name for a queue pair.
type QPTag uint32

// EveryQP tags an OpEvent that ends the whole device.
const EveryQP = ^QPTag(0)

// A Completion reports a finished request. For a send or a write it means only
// that the local buffer is free again.
type Completion struct {
	ID    WorkID
	QP    QPTag
	Op    Op     // of a failed request: OpRecv for any receive, otherwise OpSend or its own
	Imm   uint32 // of OpRecvImm
	Bytes int    // of OpRecv
	Err   error  // names the status and its likely cause
}
