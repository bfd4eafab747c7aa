package btl

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// Alloc returns n zeroed elements that make the fastest buffers: ranks of this
// host copy them without a system call, and adapters keep them registered. They
// lie outside Go's heap, start on a page, and stay valid until Free, also after Close.
func (c *Comm) Alloc[T any](n int) ([]T, error) {
	if err := checkElement[T](); err != nil {
		return nil, err
	}
	size := mem.SizeOf[T]()
	switch {
	case n < 0 || size > 0 && n > math.MaxInt/2/size:
		return nil, fmt.Errorf("gobtl: Alloc of %d elements: want 0 or more, and no more than memory holds", n)
	case n == 0 || size == 0:
		return make([]T, n), nil
	}
	bytes, err := c.engine.alloc(n * size)
	if err != nil {
		return nil, fmt.Errorf("gobtl: Alloc of %d bytes: %w", n*size, err)
	}
	return mem.Slice[T](bytes, n), nil
}

// Free releases a slice from Alloc. It refuses one that a pending send or receive uses.
func (c *Comm) Free[T any](buf []T) error {
	if bytes := mem.Bytes(buf[:cap(buf)]); len(bytes) > 0 {
		return c.engine.free(mem.Address(bytes))
	}
	return nil
}

func (e *engine) alloc(size int) ([]byte, error) {
	e.mu.Lock()
	if e.closing {
		e.mu.Unlock()
		return nil, ErrClosed
	}
	e.tasks.Add(1) // keeps the devices open
	defer e.tasks.Done()
	e.mu.Unlock()

	allocate := mapPrivate
	if i := slices.IndexFunc(e.devices, func(d *device) bool { return d.choice.HostOnly && !d.attributes.Pins }); i >= 0 {
		allocate = e.devices[i].Alloc
	}
	region, err := allocate(size)
	if err != nil {
		return nil, err
	}
	for _, d := range e.devices {
		if d.attributes.Pins {
			d.cache.Keep(region.Bytes)
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.allocated[mem.Address(region.Bytes)] = region
	return region.Bytes, nil
}

// mapPrivate serves where no device shares memory. Adapters register it when it is first used.
func mapPrivate(size int) (*verbs.Region, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, fmt.Errorf("%w (see free memory, and ulimit -v)", err)
	}
	return &verbs.Region{Bytes: bytes, Close: func() error { return unix.Munmap(bytes) }}, nil
}

func (e *engine) free(address uintptr) error {
	e.mu.Lock()
	region := e.allocated[address]
	if region == nil {
		e.mu.Unlock()
		return errors.New("gobtl: Free: the slice does not start where one from Alloc does, or was freed already")
	}
	for _, r := range e.pending() {
		if overlap(r.buf, region.Bytes) {
			defer e.mu.Unlock()
			return fmt.Errorf("gobtl: Free: the memory is in use by a pending %s; wait for it first", r.describe())
		}
	}
	delete(e.allocated, address)
	e.mu.Unlock()

	for _, d := range e.devices {
		if d.attributes.Pins {
			d.cache.Forget(region.Bytes)
		}
	}
	return region.Close()
}
