package btl

import (
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/regcache"
)

const (
	pollBatch    = 32
	slotsPerSlab = 32
)

// A device is an open port, with what its links share.
type device struct {
	verbs.Device
	attached    int             // links in use
	links       []*link         // by queue-pair tag; nil once shut
	shared      *receivePool    // nil unless plan.shared
	slots       []verbs.Segment // free staging slots
	slabs       []*verbs.Region
	slotCount   int
	ringsLeft   int
	sent        Sent
	stored      int // messages that sendExpress sent, which are not in sent
	work        WorkCounts
	granted     verbs.Granted // by the latest queue pair
	scratch     []byte        // where inline records are put together
	segments    [3]verbs.Segment
	batch       [1]verbs.Work
	completions [pollBatch]verbs.Completion

	// Fixed after opening.
	name       string
	choice     devices.Choice
	attributes verbs.Attributes
	plan       plan
	ringForAll bool // there are rings enough for every possible peer
	sizer      *verbs.Sizer
	cache      *regcache.Cache
	log        zerolog.Logger

	setUp       sync.Mutex // serialises prepare
	sharedQueue verbs.SharedQueue
	warnOnce    sync.Once
}

func openDevice(choice devices.Choice, peers int, log zerolog.Logger) (*device, error) {
	name := choice.Port.String()
	log = log.With().Str("device", name).Logger()
	opened, err := choice.Open(log)
	if err != nil {
		return nil, err
	}
	d := &device{Device: opened, name: name, choice: choice, attributes: opened.Attributes(), log: log}
	d.plan = newPlan(&choice.Settings.Settings, &d.attributes, peers)
	d.ringsLeft, d.ringForAll = d.plan.rings, d.plan.rings >= peers
	d.sizer, d.cache = verbs.NewSizer(opened, log), regcache.New(opened, d.plan.cacheBytes)
	return d, nil
}

// prepare makes what all links share, when the first needs it. It is called without the lock.
func (d *device) prepare(e *engine) error {
	d.setUp.Lock()
	defer d.setUp.Unlock()
	if d.plan.shared && d.sharedQueue == nil {
		queue, err := d.sizer.NewSharedQueue(d.plan.receives)
		if err != nil {
			return err
		}
		pool, err := d.newReceivePool(queue, min(queue.Depth(), d.plan.receives))
		if err != nil {
			return errors.Join(err, queue.Close())
		}
		e.mu.Lock()
		d.sharedQueue, d.shared, err = queue, pool, pool.repost()
		e.mu.Unlock()
		if err != nil {
			return err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if d.scratch == nil {
		if err := d.addSlots(); err != nil {
			return err
		}
		d.scratch = make([]byte, d.plan.bufferSize())
	}
	return nil
}

// alloc is Alloc, at the expense of idle registrations if need be.
func (d *device) alloc(n int) (*verbs.Region, error) {
	region, err := d.Alloc(n)
	if errors.Is(err, verbs.ErrResources) {
		d.cache.Trim()
		return d.Alloc(n)
	}
	return region, err
}

func (d *device) addSlots() error {
	count, size := min(slotsPerSlab, d.plan.slots-d.slotCount), d.plan.bufferSize()
	slab, err := d.Alloc(count * size)
	if err != nil {
		return fmt.Errorf("allocate send buffers: %w", err)
	}
	d.slabs, d.slotCount = append(d.slabs, slab), d.slotCount+count
	for i := range count {
		d.slots = append(d.slots, slab.Segment(i*size, size))
	}
	return nil
}

func (d *device) takeSlot() (slot verbs.Segment, ok bool) {
	if len(d.slots) == 0 && d.slotCount < d.plan.slots && d.addSlots() != nil {
		d.slotCount = d.plan.slots // those that there are will do
	}
	if ok = len(d.slots) > 0; ok {
		slot, d.slots = d.slots[len(d.slots)-1], d.slots[:len(d.slots)-1]
	}
	return slot, ok
}

// gather returns the segments that are not empty, as a list that is valid until the next post.
func (d *device) gather(segments ...verbs.Segment) []verbs.Segment {
	list := d.segments[:0]
	for _, s := range segments {
		if len(s.Bytes) > 0 {
			list = append(list, s)
		}
	}
	return list
}

func (d *device) post(qp verbs.QP, work verbs.Work) error {
	d.work.Posted++
	d.batch[0] = work
	err := qp.Post(d.batch[:])
	clear(work.Local) // they would keep the program's memory alive
	return err
}

// poll handles a batch of completions, and reports whether there were any.
func (d *device) poll() bool {
	n := d.Poll(d.completions[:])
	for i := range n {
		c := &d.completions[i]
		if c.QP == verbs.EveryQP {
			d.fail(c.Err)
		} else if int(c.QP) < len(d.links) && d.links[c.QP] != nil && !d.links[c.QP].deaf {
			d.links[c.QP].onCompletion(c)
		}
		if d.shared != nil && (c.Op == verbs.OpRecv || c.Op == verbs.OpRecvImm) {
			if _, err := d.shared.recycle(c.ID); err != nil {
				d.fail(err)
			}
		}
	}
	d.work.Completions += n
	return n > 0
}

func (d *device) fail(cause error) {
	for _, l := range d.links {
		if l != nil {
			l.fail(cause)
		}
	}
}

// newTag reserves a queue pair's tag, which is never used again.
func (d *device) newTag() verbs.QPTag {
	d.links = append(d.links, nil)
	return verbs.QPTag(len(d.links) - 1)
}

func (d *device) attach(l *link) {
	d.links[l.tag] = l
	d.attached++
}

func (d *device) detach(l *link) {
	if d.links[l.tag] != nil {
		d.links[l.tag] = nil
		d.attached--
	}
}

func (d *device) warnOfLockedMemory(cause error) {
	d.warnOnce.Do(func() {
		event := d.log.Warn().Err(cause)
		if d.attributes.Lockable == 0 {
			event.Msg("cannot register memory, so some messages are copied")
		} else {
			event.Msgf("the locked-memory limit of %d KiB is too low to register every buffer, so some messages are copied; raise it with ulimit -l, or with memlock in /etc/security/limits.conf",
				d.attributes.Lockable>>10)
		}
	})
}

// close frees a device whose links are shut.
func (d *device) close() error {
	err := d.cache.Close()
	if d.sharedQueue != nil {
		err = errors.Join(err, d.sharedQueue.Close(), d.shared.region.Close())
	}
	return errors.Join(err, closeRegions(d.slabs), d.Close())
}
