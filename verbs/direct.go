package verbs

import "sync/atomic"

// Direct is implemented by a connected QP whose peer's memory this processor
// can reach by itself, with no work request. Its methods may run beside the
// data path and each other, but not beside Close.
type Direct interface {
	// Map returns n bytes of memory that the peer has from Device.Alloc, named
	// by its Region.Start. They stay mapped until Close.
	Map(at Remote, n int) ([]byte, error)

	// Asleep is nonzero while the peer's device is armed. Whoever stores to
	// mapped memory checks it afterwards and calls Wake. No fence lies between
	// the two, so a sleeper looks once more a moment after it arms.
	Asleep() *atomic.Uint32

	// Wake makes the peer's descriptor readable, once per arming.
	Wake()

	// Locate names any local memory for the peer's Read and Write. It costs a
	// few nanoseconds and pins nothing: the caller keeps buf alive. Memory from
	// Device.Alloc is shared, and the peer copies it without a system call.
	Locate(buf []byte) (at Remote, shared bool)

	// Carry says that the peer is about to copy buf. Memory that keeps carrying
	// messages is made faster to reach, which may take milliseconds, once, and can
	// be done only while quiet: no peer is about to copy any other buffer.
	Carry(buf []byte, quiet bool)

	// Reaches reports whether Read and Write can be expected to work on a
	// place that the peer located. Containers often deny all but shared memory.
	Reaches(at Remote) bool

	// Read copies every span from the peer, and Write to it, before returning.
	// They fail if the peer closed its end before they finished. After an error
	// any part may have been copied, and the connection is as it was.
	Read(spans []Span) error
	Write(spans []Span) error
}

// A Span pairs local bytes with as many in the peer.
type Span struct {
	Local  []byte
	Remote Remote
}
