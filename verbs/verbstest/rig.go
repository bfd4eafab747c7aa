package verbstest

import (
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

const (
	patience = time.Minute           // for what must happen, even under emulation
	moment   = 30 * time.Millisecond // for what must not

	ignoredTag verbs.QPTag = 1 // of queue pairs that carry nothing
)

var usual = verbs.Capacity{SendDepth: 16, RecvDepth: 16, Gather: 3, Inline: 64}

// A rig is two devices, driven by the test's goroutine.
type rig struct {
	*testing.T
	a, b *side
}

// A side is one device, and what is open on it.
type side struct {
	verbs.Device
	rig   *rig
	attrs verbs.Attributes
	sizer *verbs.Sizer
	ends  map[verbs.QPTag]*end
	epoll int

	// A side that sleeps is polled only when its descriptor says so.
	sleeps, armed bool

	// Closed in this order at the end of the test.
	qps, queues, regions []func() error
}

func newRig(t *testing.T, open func(*testing.T) (a, b verbs.Device)) *rig {
	r := &rig{T: t}
	a, b := open(t)
	r.a, r.b = r.newSide(a), r.newSide(b)
	return r
}

func (r *rig) newSide(dev verbs.Device) *side {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	require.NoError(r, err)
	s := &side{
		Device: dev, rig: r, attrs: dev.Attributes(), sizer: verbs.NewSizer(dev, zerolog.Nop()),
		ends: map[verbs.QPTag]*end{}, epoll: epoll,
	}
	r.Cleanup(func() {
		for _, closers := range [][]func() error{s.qps, s.queues, s.regions, {dev.Close}} {
			for _, closeOne := range closers {
				assert.NoError(r, closeOne())
			}
		}
		assert.NoError(r, unix.Close(epoll))
	})
	return s
}

// pair returns the two ends of a new connection of the usual size.
func (r *rig) pair() (a, b *end) { return r.pairOf(usual, nil) }

// pairOf is pair with a size, and with a shared queue, or nil, at b.
func (r *rig) pairOf(size verbs.Capacity, shared verbs.SharedQueue) (a, b *end) {
	a, b = r.a.newEnd(size, nil), r.b.newEnd(size, shared)
	Connect(r, a.QP, b.QP)
	return a, b
}

func (s *side) config(size verbs.Capacity) verbs.QPConfig {
	peer := s.rig.a
	if s == peer {
		peer = s.rig.b
	}
	return verbs.QPConfig{Capacity: size, MTU: 1024, Peer: peer.attrs.Locator, Initiator: s == s.rig.a}
}

func (s *side) newEnd(size verbs.Capacity, shared verbs.SharedQueue) *end {
	config := s.config(size)
	config.Shared = shared
	config.Tag = verbs.QPTag(1000 + 7*len(s.ends))
	qp, err := s.sizer.NewQP(config)
	require.NoError(s.rig, err)
	e := &end{QP: qp, side: s, close: sync.OnceValue(qp.Close)}
	s.ends[config.Tag] = e
	s.qps = append(s.qps, e.close)
	return e
}

func (s *side) alloc(n int) *verbs.Region {
	region, err := s.Alloc(n)
	require.NoError(s.rig, err)
	return s.own(region)
}

// filled returns a region from Alloc that holds a copy of data.
func (s *side) filled(data []byte) *verbs.Region {
	region := s.alloc(len(data))
	copy(region.Bytes, data)
	return region
}

// register tries more than once, since a device may refuse at any time.
func (s *side) register(buf []byte, use verbs.Access) *verbs.Region {
	region, err := s.Register(buf, use)
	for tries := 0; tries < 100 && errors.Is(err, verbs.ErrResources); tries++ {
		region, err = s.Register(buf, use)
	}
	require.NoError(s.rig, err)
	return s.own(region)
}

// own has region closed at the end of the test, unless the test does so itself.
func (s *side) own(region *verbs.Region) *verbs.Region {
	owned := *region
	owned.Close = sync.OnceValue(region.Close)
	s.regions = append(s.regions, owned.Close)
	return &owned
}

// eachMemory runs test once for each way to get a Target of n zero bytes.
func (r *rig) eachMemory(test func(target func(s *side, n int) *verbs.Region)) {
	r.Log("memory from Alloc")
	test((*side).alloc)
	r.Log("registered memory, unaligned")
	test(func(s *side, n int) *verbs.Region { return s.register(make([]byte, n+1)[1:], verbs.Target) })
}

// sleep makes s a side that sleeps.
func (s *side) sleep() {
	require.NoError(s.rig, unix.EpollCtl(s.epoll, unix.EPOLL_CTL_ADD, s.Descriptor(), &unix.EpollEvent{Events: unix.EPOLLIN}))
	s.sleeps = true
}

func (s *side) readable() bool {
	n, _ := unix.EpollWait(s.epoll, make([]unix.EpollEvent, 1), 0) // an interrupted call counts as no
	return n > 0
}

// poll hands all waiting completions to their ends.
func (s *side) poll() {
	if s.sleeps {
		if s.armed && !s.readable() {
			return
		}
		s.Disarm()
		require.NoError(s.rig, s.Arm())
		s.armed = true
	}
	var out [3]verbs.Completion // few, so that Poll has to leave some for later
	for n := s.Poll(out[:]); n > 0; n = s.Poll(out[:]) {
		for _, c := range out[:n] {
			if e := s.ends[c.QP]; e != nil {
				e.record(c)
			} else if c.QP != ignoredTag {
				s.rig.Fatalf("a completion of no queue pair: %+v", c)
			}
		}
	}
}

// until polls both devices until done.
func (r *rig) until(what string, done func() bool) {
	r.Helper()
	met := await(patience, func() bool {
		r.a.poll()
		r.b.poll()
		return done()
	})
	require.True(r, met, "timed out waiting for %s", what)
}

// settle polls both devices for a moment.
func (r *rig) settle() {
	start := time.Now()
	r.until("a moment to pass", func() bool { return time.Since(start) > moment })
}

// await reports whether done came true within limit. It leaves the processor to others.
func await(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for spins := 1; !done(); spins++ {
		runtime.Gosched()
		if spins%64 == 0 {
			if time.Now().After(deadline) {
				return false
			}
			time.Sleep(50 * time.Microsecond)
		}
	}
	return true
}
