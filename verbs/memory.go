package verbs

// A Key grants access to a region.
type Key uint32

// Access says what a region is registered for.
type Access uint8

const (
	// Source memory is only read, by this end's sends and writes. It may be read-only.
	Source Access = iota
	// Target memory is also written, and peers may read and write it.
	Target
)

// A Region is registered memory.
type Region struct {
	Bytes    []byte
	LocalKey Key
	Start    Remote // how peers name Bytes[0]

	// Close revokes the keys, and frees the memory if it came from Alloc. It
	// is called once, when no work request uses the region.
	Close func() error
}

// Segment returns n bytes of the region for a work request.
func (r *Region) Segment(offset, n int) Segment {
	return Segment{Bytes: r.Bytes[offset : offset+n : offset+n], Key: r.LocalKey}
}

// A Segment is one scatter/gather entry. Inline data needs no key.
type Segment struct {
	Bytes []byte
	Key   Key
}

// A Remote is a place in a peer's memory. Only the provider knows what Addr
// counts from, but consecutive bytes have consecutive addresses.
type Remote struct {
	Addr uint64
	Key  Key
}

// Add returns the place n bytes further on.
func (r Remote) Add(n int) Remote { return Remote{r.Addr + uint64(n), r.Key} }
