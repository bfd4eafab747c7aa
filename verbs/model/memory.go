package model

import (
	"errors"
	"os"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// A region is the record of a registration. Its keys are the wire's, which
// also checks those that peers present.
type region struct {
	*verbs.Region
	use       verbs.Access
	allocated bool
	pinned    int // bytes of whole pages
}

func (d *device) Alloc(n int) (*verbs.Region, error) {
	r := &region{use: verbs.Target, allocated: true, pinned: mem.AlignUp(n, os.Getpagesize())}
	return d.pin(r, func() (*verbs.Region, error) { return d.wire.Alloc(n) })
}

func (d *device) Register(buf []byte, use verbs.Access) (*verbs.Region, error) {
	d.mu.Lock()
	refuse := d.fickle && d.refusals.IntN(4) == 0
	d.mu.Unlock()
	if refuse {
		return nil, d.errorf("register %d bytes: %w (this model refuses at random)", len(buf), verbs.ErrResources)
	}
	page := os.Getpagesize()
	r := &region{use: use, pinned: mem.AlignUp(int(mem.Address(buf)%uintptr(page))+len(buf), page)}
	return d.pin(r, func() (*verbs.Region, error) { return d.wire.Register(buf, use) })
}

// pin charges r against the lockable memory, and completes it with the wire's region.
func (d *device) pin(r *region, create func() (*verbs.Region, error)) (*verbs.Region, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lockable > 0 && r.pinned > d.lockable-d.locked {
		return nil, d.errorf("lock %d bytes: %w (%d of the model's %d are locked already)", r.pinned, verbs.ErrResources, d.locked, d.lockable)
	}
	var err error
	if r.Region, err = create(); err != nil {
		return nil, d.errorf("%w", err)
	}
	d.locked += r.pinned
	d.regions[r.LocalKey] = r
	if d.scatters {
		startOf(d.starts.Bytes, r.Start.Key).Store(r.Start.Addr)
	}
	return &verbs.Region{Bytes: r.Bytes, LocalKey: r.LocalKey, Start: r.Start, Close: func() error { return d.unpin(r) }}, nil
}

func (d *device) unpin(r *region) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.regions[r.LocalKey] != r {
		return d.violation("used freed memory in libibverbs", "a region was closed twice")
	}
	delete(d.regions, r.LocalKey)
	d.locked -= r.pinned

	var misuse error
	for _, q := range d.qps {
		if !q.uses(r.LocalKey) {
			continue
		}
		err := d.violation(protectionError, "a region of %d bytes was closed before the completion of a request that uses it", len(r.Bytes))
		if !q.broken {
			misuse = err
		}
		_ = q.fail(err) // Poll reports it
	}
	return errors.Join(misuse, r.Close())
}

const protectionError = "reported a local protection error"

// regionOf returns the region that s lies in, according to its key.
func (d *device) regionOf(s verbs.Segment) (*region, error) {
	r := d.regions[s.Key]
	if r == nil {
		return nil, d.violation(protectionError, "local key %#x names no open region", s.Key)
	}
	if offset, ok := mem.Within(s.Bytes, r.Bytes); !ok {
		return nil, d.violation(protectionError, "%d bytes at offset %d lie outside their key's region of %d", len(s.Bytes), offset, len(r.Bytes))
	}
	return r, nil
}
