package shm

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gobtl/gobtl/verbs"
)

// regions hands out keys, and keeps the table that peers check them against.
type regions struct {
	arena *arena
	table *regionTable

	mu       sync.Mutex
	lastSlot verbs.Key   // the highest ever used
	spare    []verbs.Key // revoked, and their slots free
	retired  []retiree
}

// A retiree is a closed region that a peer still has from Direct.Map.
type retiree struct {
	key   verbs.Key
	pages *extent
}

func (r *regions) alloc(n int) (*verbs.Region, error) {
	if err := r.arena.hold(); err != nil {
		return nil, err
	}
	defer r.arena.drop() //nolint:errcheck // Only the last drop can fail, and then so has add.

	r.reclaim()
	pages, err := r.arena.alloc(n)
	if err != nil {
		return nil, err
	}
	region, err := r.add(r.arena.bytes(pages)[:n:n], verbs.Remote{Addr: uint64(pages.start), Key: sharedKey}, verbs.Target, &pages)
	if err != nil {
		r.arena.recycle(pages)
	}
	return region, err
}

// add makes a region of buf, which was located at start. Closing it frees pages, unless that is nil.
func (r *regions) add(buf []byte, start verbs.Remote, use verbs.Access, pages *extent) (*verbs.Region, error) {
	if err := r.arena.hold(); err != nil {
		return nil, err
	}
	key, err := r.newKey()
	if err != nil {
		return nil, errors.Join(err, r.arena.drop())
	}
	start.Key |= key
	entry := r.table.entry(key)
	if use == verbs.Target {
		entry.start.Store(start.Addr)
		entry.length.Store(uint64(len(buf)))
		entry.key.Store(uint32(start.Key))
	}
	return &verbs.Region{Bytes: buf, LocalKey: start.Key, Start: start, Close: sync.OnceValue(func() error {
		entry.key.Store(0)
		r.retire(retiree{key, pages})
		return r.arena.drop()
	})}, nil
}

func (r *regions) newKey() (verbs.Key, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := len(r.spare) - 1; last >= 0 {
		old := r.spare[last]
		r.spare = r.spare[:last]
		return (old + 1<<slotBits) & (generationMask | slotMask), nil
	}
	if r.lastSlot == slotMask {
		return 0, fmt.Errorf("%w: a device holds at most %d regions; use fewer and larger ones", verbs.ErrResources, slotMask)
	}
	r.lastSlot++
	return r.lastSlot, nil
}

// retire frees a region whose key is revoked. Stores to mapped memory pass no
// gate, so while a peer has the region mapped its pages go to nobody else.
func (r *regions) retire(old retiree) {
	if r.tryFree(old) {
		return
	}
	if old.pages != nil {
		r.arena.punch(*old.pages)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retired = append(r.retired, old)
}

// reclaim frees the retirees that peers have since let go of.
func (r *regions) reclaim() {
	r.mu.Lock()
	retired := r.retired
	r.retired = nil
	r.mu.Unlock()

	retired = slices.DeleteFunc(retired, r.tryFree)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.retired = append(retired, r.retired...)
}

func (r *regions) tryFree(old retiree) bool {
	if r.table.entry(old.key).mappers.Load() != 0 {
		return false
	}
	if old.pages != nil {
		r.arena.recycle(*old.pages)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spare = append(r.spare, old.key)
	return true
}

func (t *regionTable) entry(key verbs.Key) *regionEntry { return &t[key&slotMask] }

// check is a peer's test that a key grants n bytes at a place.
func (t *regionTable) check(at verbs.Remote, n int) error {
	entry := t.entry(at.Key)
	granted := at.Key != 0 && verbs.Key(entry.key.Load()) == at.Key
	offset, length := at.Addr-entry.start.Load(), entry.length.Load()
	// The second look shows that the bounds were this key's.
	if !granted || verbs.Key(entry.key.Load()) != at.Key {
		return fmt.Errorf("remote access error: key %#x names no target region of the peer", at.Key)
	}
	if offset > length || uint64(n) > length-offset {
		return fmt.Errorf("remote access error: %d bytes at offset %d lie outside the peer's region of %d", n, int64(offset), length)
	}
	return nil
}
