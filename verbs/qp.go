package verbs

import (
	"context"
	"os"
)

// A QP is one end of a reliable connection. Its work requests take effect in
// the order posted: a receive completes only after every earlier write is in
// place. After a failed completion, every later request fails too.
type QP interface {
	// Address is what the peer passes to Connect. Its files stay the queue pair's.
	Address() Address

	// Connect joins the two ends, which both call it, at about the same time.
	// Receives may be posted before it; anything else only once both calls
	// have returned. A peer that is stopped delays it and does not fail it.
	Connect(ctx context.Context, peer Address) error

	// Granted reports what the device gave. MTU and Ordered are known after Connect.
	Granted() Granted

	// Post starts a batch of work. It keeps neither the batch nor its gather
	// lists. A request holds its place in the send queue until it, or a later
	// one, has completed through Poll; the caller must not exceed SendDepth.
	// Each OpSend and OpWriteImm needs a receive posted at the peer, unless the
	// peer uses a shared queue.
	Post(batch []Work) error

	Receiver

	// Close ends the connection. When it returns, neither the device nor the
	// peer touches local memory through this queue pair. Its requests may still
	// show up in Poll, or never complete.
	Close() error
}

// A Receiver takes buffers for incoming sends, and fills them in the order given.
type Receiver interface {
	// PostRecv adds buffers, which lie in memory from Device.Alloc.
	PostRecv(batch []Receive) error
}

// A SharedQueue holds receives for many queue pairs. While it is empty their
// peers retry. A receive that it has handed to a queue pair completes in Poll
// even if that queue pair fails or closes, so that the buffer is not lost.
type SharedQueue interface {
	Receiver
	Depth() int
	Close() error
}

// Capacity is the size of a queue pair.
type Capacity struct {
	SendDepth int // work requests in the send queue
	RecvDepth int // receives; unused with a shared queue
	Gather    int // segments in one work request
	Inline    int // bytes in one inline request
}

// QPConfig describes a queue pair to create.
type QPConfig struct {
	Capacity
	Tag       QPTag       // marks its completions
	MTU       int         // path MTU in bytes: the same at both ends, and within both ports' ActiveMTU
	Shared    SharedQueue // nil for a receive queue of its own
	Peer      []byte      // the Attributes.Locator of the other end's device
	Initiator bool        // true at exactly one end
}

// Granted is what a queue pair really has, which may be more or less than was asked.
type Granted struct {
	Capacity
	MTU int

	// Ordered promises that the last 8 bytes of an incoming write become
	// visible after its other bytes, with no call to Poll. Only then may memory
	// be polled for arrival. Of earlier writes, only a completion says anything.
	Ordered bool
}

// An Address lets a peer connect to a queue pair.
type Address struct {
	Bytes []byte

	// Files cross to the peer as descriptors, so they need both ends on one
	// host. Connect duplicates those that it keeps.
	Files []*os.File

	// PID is the process that the address came from, as the kernel told its
	// receiver, or 0 if that is unknown. Whoever carries the address sets it.
	PID int
}
