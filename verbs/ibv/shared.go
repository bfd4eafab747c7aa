package ibv

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

type sharedQueue struct {
	dev    *device
	handle *sys.SRQ
	depth  int
	closed bool // changed under both of the device's locks
}

func (d *device) NewSharedQueue(depth int) (verbs.SharedQueue, error) {
	s, err := d.newSharedQueue(depth)
	if err != nil {
		return nil, d.wrap(fmt.Sprintf("create a shared queue of %d receives", depth), err)
	}
	return s, nil
}

func (d *device) newSharedQueue(depth int) (*sharedQueue, error) {
	switch most := d.attrs.SharedDepth; {
	case most == 0:
		return nil, errors.ErrUnsupported
	case depth < 1:
		return nil, errors.New("the least is 1")
	case depth > most:
		return nil, fmt.Errorf("%w: the most is %d", verbs.ErrResources, most)
	}
	d.setup.Lock()
	defer d.setup.Unlock()
	if err := d.usable(); err != nil {
		return nil, err
	}
	handle, granted, err := d.pd.NewSRQ(depth)
	if err != nil {
		return nil, queueRefusal(err)
	}
	s := &sharedQueue{dev: d, handle: handle, depth: min(granted, d.attrs.SharedDepth)}
	d.shared[s] = struct{}{}
	return s, nil
}

func (s *sharedQueue) Depth() int { return s.depth }

func (s *sharedQueue) PostRecv(batch []verbs.Receive) error {
	d := s.dev
	d.mu.Lock()
	defer d.mu.Unlock()
	if s.closed {
		return d.wrap("post shared receives", os.ErrClosed)
	}
	return d.wrap("post shared receives", d.caller.ReceiveShared(s.handle, batch))
}

func (s *sharedQueue) Close() error {
	d := s.dev
	d.setup.Lock()
	defer d.setup.Unlock()
	if s.closed {
		return nil
	}
	if slices.ContainsFunc(d.cqs, func(c *completionQueue) bool { return c.shared[s] > 0 }) {
		return d.wrap("close a shared queue", errors.New("close its queue pairs first"))
	}
	d.mu.Lock()
	s.closed = true
	d.mu.Unlock()
	delete(d.shared, s)
	return d.wrap("close a shared queue", s.handle.Close())
}
