// Package shm implements the verbs interface between processes of one host.
//
// Each device owns an arena: a sparse memfd that holds its queues and the
// memory from Alloc, and that its peers map. Whoever posts a request does the
// copying, so a transfer needs nothing from its target. Memory outside the
// arena is reached with process_vm_readv and process_vm_writev, where the
// system allows them. Nothing is put in /dev/shm or any other file system.
//
// Queue pairs also implement verbs.Direct.
package shm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

const (
	name       = "shm"
	mtu        = 4096
	maxMessage = 1 << 30
	maxDepth   = 1 << 16
	maxGather  = 32
	maxInline  = 1 << 20
)

// Ports returns the one shared-memory port that every host has.
func Ports() ([]verbs.Port, error) {
	return []verbs.Port{{
		Device:    name,
		Number:    1,
		VendorID:  verbs.VendorSHM,
		State:     verbs.PortActive,
		ActiveMTU: mtu,
		MaxMTU:    mtu,
		NUMANode:  -1,
	}}, nil
}

type device struct {
	poller
	port    verbs.Port
	log     zerolog.Logger
	arena   *arena
	regions *regions
	header  *header

	noSingleCopy error     // why memory outside the arena is out of reach, or nil
	toldOfDenial sync.Once // one log line serves every peer
	close        func() error
}

// Open returns a new device, with an arena of its own. Of config it reads Log
// and SingleCopy.
func Open(port verbs.Port, config verbs.Config) (verbs.Device, error) {
	arena, err := newArena()
	if err != nil {
		return nil, fmt.Errorf("shm: open: %w", err)
	}
	d := &device{port: port, log: config.Log, arena: arena, header: viewHeader(arena.chunks.get(0))}
	if err := d.bell.open(&d.header.asleep); err != nil {
		return nil, errors.Join(fmt.Errorf("shm: open: %w", err), arena.close())
	}
	d.regions = &regions{arena: arena, table: &d.header.regions}
	d.queuePairs.Store(new([]*queuePair))
	d.header.identity.Store(newToken())
	d.close = sync.OnceValue(d.release)

	if !config.SingleCopy {
		d.noSingleCopy = errors.New("single_copy is off")
	} else if d.noSingleCopy = probe(os.Getpid(), d.identityAddress(), d.header.identity.Load()); d.noSingleCopy != nil {
		d.tellOfDenial(d.noSingleCopy)
	} else {
		admitSiblings()
	}
	return d, nil
}

// newToken returns a word that is never zero, and that reused memory will not hold by chance.
func newToken() uint64 { return rand.Uint64() | 1 }

func (d *device) identityAddress() uint64 {
	return uint64(mem.Address(d.arena.chunks.get(0))) + identityOffset
}

func (d *device) tellOfDenial(cause error) {
	d.toldOfDenial.Do(func() {
		d.log.Info().Err(cause).Msg("shm: single copy is not available, so large messages outside Alloc memory are copied twice")
	})
}

func (d *device) Attributes() verbs.Attributes {
	return verbs.Attributes{
		Port:       d.port,
		Fabric:     name,
		Limits:     verbs.Capacity{SendDepth: maxDepth, RecvDepth: maxDepth, Gather: maxGather, Inline: maxInline},
		MaxMessage: maxMessage,
		Immediate:  true,
	}
}

func (d *device) Alloc(n int) (*verbs.Region, error) {
	region, err := d.regions.alloc(n)
	if err != nil {
		return nil, fmt.Errorf("shm: allocate %d bytes: %w", n, err)
	}
	return region, nil
}

// Register always accepts a Source, since no peer has to reach one.
func (d *device) Register(buf []byte, use verbs.Access) (*verbs.Region, error) {
	at, shared := d.arena.locate(buf)
	if use == verbs.Target && !shared && d.noSingleCopy != nil {
		return nil, fmt.Errorf("shm: register %d bytes: %w: peers reach only memory from Alloc (%w)",
			len(buf), verbs.ErrResources, d.noSingleCopy)
	}
	region, err := d.regions.add(buf, at, use, nil)
	if err != nil {
		return nil, fmt.Errorf("shm: register %d bytes: %w", len(buf), err)
	}
	return region, nil
}

func (d *device) NewSharedQueue(int) (verbs.SharedQueue, error) {
	return nil, errNoSharedQueues
}

var errNoSharedQueues = fmt.Errorf("shm: shared receive queues: %w", errors.ErrUnsupported)

// Close leaves each region valid until its own Close.
func (d *device) Close() error { return d.close() }

func (d *device) release() error {
	var errs []error
	for _, q := range *d.queuePairs.Load() {
		errs = append(errs, q.Close())
	}
	return errors.Join(append(errs, d.bell.close(), d.arena.close())...)
}
