// Package verbs is the device interface that the engine drives: memory
// regions, reliable-connected queue pairs and completions. The providers below
// it implement it over RDMA adapters, shared memory and TCP.
//
// # Concurrency
//
// Device.Poll, Device.Arm, Device.Disarm, QP.Post and PostRecv are the data
// path. They never block or allocate, and the caller makes one such call at a
// time per device. Everything else is set-up, which may block, and may run
// beside the data path and beside other set-up calls. Nothing is posted to a
// queue pair while it connects or once it starts to close.
package verbs

import (
	"errors"

	"github.com/rs/zerolog"
)

// ErrResources marks a refusal that a smaller request may avoid: queues that
// are too large, or more memory than may be locked.
var ErrResources = errors.New("not enough resources")

// A Device is one open port.
type Device interface {
	Attributes() Attributes

	// Alloc returns n zeroed, page-aligned bytes outside Go's heap, registered as a Target.
	Alloc(n int) (*Region, error)

	// Register makes buf usable in work requests until the region is closed.
	// It fails with ErrResources when no more memory may be locked.
	Register(buf []byte, use Access) (*Region, error)

	// NewSharedQueue returns a receive queue for many queue pairs, or
	// errors.ErrUnsupported if Attributes.SharedDepth is 0.
	NewSharedQueue(depth int) (SharedQueue, error)

	// NewQP makes one attempt at a queue pair; see Sizer for backing off. It
	// reserves room for a completion of every request that the queues can
	// hold, so that no completion queue can overrun.
	NewQP(QPConfig) (QP, error)

	// Poll moves waiting completions into out and returns their number. A queue
	// completes in the order posted. Unless the device is armed, a call may
	// look at only some of the queue pairs.
	Poll(out []Completion) int

	// Arm clears the descriptor, and asks that it turn readable when Poll next
	// has something to do. What came earlier may not show there, so the caller
	// polls until nothing is left, and only then sleeps.
	Arm() error

	// Disarm says that the caller polls again, which may spare peers a wake-up.
	Disarm()

	// Descriptor is the file descriptor to sleep on. It can be added to an epoll set.
	Descriptor() int

	// Close frees the device. Its queues and regions are closed first.
	Close() error
}

// Attributes say what an open device is and can do.
type Attributes struct {
	Port Port

	// Fabric names the kind of network, such as "shm", "tcp", "InfiniBand",
	// "RoCE" or "iWARP". Only devices that agree on it can connect.
	Fabric string

	// Locator is opaque. The peer passes it to NewQP as QPConfig.Peer.
	Locator []byte

	// Limits are as advertised: upper bounds that may not hold together.
	// Inline is a guess, since adapters do not advertise it.
	Limits Capacity

	SharedDepth int  // most receives in a shared queue; 0 if there are none
	MaxMessage  int  // most bytes in one work request
	Lockable    int  // most bytes registered at once; 0 for no limit
	Immediate   bool // OpWriteImm works
	Pins        bool // registering locks pages, and is slow enough to cache
}

// Config holds the settings that providers read when they open a port. Each
// takes those that apply to it.
type Config struct {
	Log zerolog.Logger

	CompletionDepth int        // entries to ask for in a completion queue
	Connect         ConnectVia // how adapters' queue pairs are joined
	GIDIndex        int        // -1 picks the GID that routes to the peer
	PartitionKey    uint16     // 0 takes the port's first
	ServiceLevel    uint8
	TrafficClass    uint8
	Timeout         uint8 // 4.096 µs × 2^Timeout
	RetryCount      uint8
	RNRRetry        uint8 // on shared receive queues; 7 is endless
	MinRNRTimer     uint8
	ReadsInFlight   uint8

	SingleCopy bool // shm may use process_vm_readv and process_vm_writev

	OneHost           bool     // every rank is on this host, so tcp keeps to loopback
	Networks          []string // interface names or CIDR prefixes for tcp; "^" before one excludes it
	LowPort, HighPort uint16   // where tcp listens; 0 for any port

	Seed uint64 // drives a model's delays
}

// ConnectVia is a way to join two adapters' queue pairs.
type ConnectVia string

// The ways to connect.
const (
	ConnectAuto   ConnectVia = "auto" // librdmacm on iWARP, otherwise ConnectVerbs
	ConnectVerbs  ConnectVia = "verbs"
	ConnectRDMACM ConnectVia = "rdmacm"
)
