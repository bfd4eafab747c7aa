package tcp

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

// targets are the regions that peers may read and write. A remote address is
// an offset in its region.
type targets struct {
	byKey   map[verbs.Key][]byte
	lastKey verbs.Key // counts up, so that a revoked key stays useless
}

func (t *targets) add(buf []byte) verbs.Key {
	if t.byKey == nil {
		t.byKey = map[verbs.Key][]byte{}
	}
	for t.lastKey++; t.lastKey == 0 || t.has(t.lastKey); {
		t.lastKey++
	}
	t.byKey[t.lastKey] = buf
	return t.lastKey
}

func (t *targets) has(key verbs.Key) bool {
	_, ok := t.byKey[key]
	return ok
}

// resolve returns the n bytes that a peer names, if its key covers them.
func (t *targets) resolve(at verbs.Remote, n int) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	region, ok := t.byKey[at.Key]
	if !ok {
		return nil, errUnknownKey(at.Key)
	}
	offset := at.Addr
	if offset > uint64(len(region)) || n > len(region)-int(offset) {
		return nil, fmt.Errorf("remote access error: %d bytes at offset %d are outside a region of %d", n, int64(offset), len(region))
	}
	return region[offset:][:n], nil
}

func errUnknownKey(key verbs.Key) error {
	return fmt.Errorf("remote access error: key %#x names no region that peers may use", key)
}

func (d *device) Register(buf []byte, use verbs.Access) (*verbs.Region, error) {
	region := &verbs.Region{Bytes: buf, Close: func() error { return nil }}
	if use != verbs.Target {
		return region, nil // the kernel copies from any memory
	}
	d.mu.Lock()
	key := d.targets.add(buf)
	d.mu.Unlock()
	region.LocalKey = key
	region.Start = verbs.Remote{Key: key}
	region.Close = func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.targets.byKey, key)
		return nil
	}
	return region, nil
}

func (d *device) Alloc(n int) (*verbs.Region, error) {
	buf, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if errors.Is(err, unix.ENOMEM) {
		err = fmt.Errorf("%w: %w (see ulimit -v and vm.max_map_count)", verbs.ErrResources, err)
	}
	if err != nil {
		return nil, fmt.Errorf("tcp: allocate %d bytes: %w", n, err)
	}
	region, err := d.Register(buf, verbs.Target)
	revoke := region.Close
	region.Close = func() error { return errors.Join(revoke(), unix.Munmap(buf)) }
	return region, err
}
