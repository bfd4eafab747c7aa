package regcache_test

import (
	"errors"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/regcache"
)

const page = 4096

// ledger is a device that only keeps account of registrations.
type ledger struct {
	verbs.Device
	free     bool          // registering pins nothing
	limit    int           // 0 for none
	gate     chan struct{} // if set, every call waits to receive from it
	closeErr error

	mu          sync.Mutex
	open        map[verbs.Key]verbs.Access
	last        verbs.Key
	bytes, peak int
}

func (l *ledger) Attributes() verbs.Attributes { return verbs.Attributes{Pins: !l.free} }

func (l *ledger) enter() {
	if l.gate != nil {
		<-l.gate
	}
	l.mu.Lock()
}

func (l *ledger) Register(buf []byte, use verbs.Access) (*verbs.Region, error) {
	l.enter()
	defer l.mu.Unlock()
	n := len(buf)
	if l.limit > 0 && l.bytes+n > l.limit {
		return nil, verbs.ErrResources
	}
	if l.open == nil {
		l.open = map[verbs.Key]verbs.Access{}
	}
	l.last++
	key := l.last
	l.open[key] = use
	l.bytes += n
	l.peak = max(l.peak, l.bytes)
	return &verbs.Region{Bytes: buf, LocalKey: key, Start: verbs.Remote{Addr: uint64(mem.Address(buf)), Key: key}, Close: func() error {
		l.enter()
		defer l.mu.Unlock()
		delete(l.open, key)
		l.bytes -= n
		return l.closeErr
	}}, nil
}

func (l *ledger) registered() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes
}

func (l *ledger) grants(lease regcache.Lease, use verbs.Access) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	granted, ok := l.open[lease.Segment().Key]
	return ok && granted >= use
}

func newCache(t *testing.T, dev *ledger, budget int) *regcache.Cache {
	c := regcache.New(dev, budget)
	t.Cleanup(func() {
		assert.Equal(t, dev.closeErr, c.Close())
		assert.Zero(t, dev.registered())
	})
	return c
}

func acquire(t *testing.T, c *regcache.Cache, buf []byte, use verbs.Access) regcache.Lease {
	t.Helper()
	lease, err := c.Acquire(buf, use)
	require.NoError(t, err)
	require.Len(t, lease.Segment().Bytes, len(buf))
	require.EqualValues(t, mem.Address(buf), lease.Remote().Addr)
	return lease
}

func mapping(t *testing.T, n int) []byte {
	buf, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(buf)) })
	return buf
}

var global [page]byte

func TestGoMemoryIsRegisteredOnce(t *testing.T) {
	c := newCache(t, &ledger{}, 1<<30)
	large := make([]byte, 8<<20)
	for i, buf := range [][]byte{make([]byte, 100), large[:page], large[5<<20+1:], global[:]} {
		allocations := testing.AllocsPerRun(1000, func() {
			lease, _ := c.Acquire(buf, verbs.Source)
			lease.Release()
		})
		assert.Zero(t, allocations)
		assert.Equal(t, i+1, c.Registrations())
	}
}

func TestWhichEntryServes(t *testing.T) {
	c := newCache(t, &ledger{}, 1<<20)
	buf := make([]byte, 4*page)
	for _, step := range []struct {
		why           string
		n             int
		use           verbs.Access
		registrations int
	}{
		{"first use", 2 * page, verbs.Source, 1},
		{"a prefix", page, verbs.Source, 1},
		{"a Source is no Target", page, verbs.Target, 2},
		{"longer", 4 * page, verbs.Target, 3},
		{"a Target is a Source", 4 * page, verbs.Source, 3},
	} {
		acquire(t, c, buf[:step.n], step.use).Release()
		assert.Equal(t, step.registrations, c.Registrations(), step.why)
	}
}

func TestForeignMappingIsSharedOnlyWhileLeased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dev := &ledger{}
		c, buf := newCache(t, dev, 1<<20), mapping(t, 2*page)
		first, second := acquire(t, c, buf, verbs.Source), acquire(t, c, buf, verbs.Source)
		assert.Equal(t, 1, c.Registrations())
		first.Release()
		second.Release()

		again, prefix := acquire(t, c, buf, verbs.Source), acquire(t, c, buf[:page], verbs.Source)
		assert.Equal(t, 3, c.Registrations(), "the rest could be unmapped under a prefix's lease")
		again.Release()
		prefix.Release()
		synctest.Sleep(time.Millisecond)
		assert.Zero(t, dev.registered())
	})
}

func TestKeepAndForget(t *testing.T) {
	dev := &ledger{}
	c, buf := newCache(t, dev, 1<<20), mapping(t, 2*page)
	c.Keep(buf)
	acquire(t, c, buf[:page], verbs.Target).Release()
	acquire(t, c, buf[page:], verbs.Target).Release()
	held := acquire(t, c, buf[page:], verbs.Target)
	assert.Equal(t, 2, c.Registrations())

	c.Forget(buf)
	assert.Equal(t, page, dev.registered())
	assert.True(t, dev.grants(held, verbs.Target))
	held.Release()
	acquire(t, c, buf[page:], verbs.Target).Release()
	acquire(t, c, buf[page:], verbs.Target).Release()
	assert.Equal(t, 4, c.Registrations())
}

func TestIdleEntryHoldsItsSliceUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dev := &ledger{}
		c := newCache(t, dev, 1<<20)
		buf := make([]byte, page)
		slice := weak.Make(&buf[0])
		acquire(t, c, buf, verbs.Source).Release()
		synctest.Sleep(1500 * time.Millisecond)
		runtime.GC()
		assert.NotNil(t, slice.Value())

		acquire(t, c, make([]byte, 2*page), verbs.Source).Release()
		held := acquire(t, c, make([]byte, 4*page), verbs.Source)
		synctest.Sleep(time.Second)
		runtime.GC()
		assert.Nil(t, slice.Value())
		assert.Equal(t, 6*page, dev.registered())
		synctest.Sleep(time.Hour)
		assert.Equal(t, 4*page, dev.registered())
		held.Release()
		synctest.Sleep(3 * time.Second)
		assert.Zero(t, dev.registered())
	})
}

func TestEvictsOldestAndOtherwiseRefuses(t *testing.T) {
	for name, limits := range map[string][2]int{"budget": {2 * page, 0}, "device": {1 << 20, 2 * page}} {
		t.Run(name, func(t *testing.T) {
			dev := &ledger{limit: limits[1]}
			c := newCache(t, dev, limits[0])
			x, y, z := make([]byte, page), make([]byte, page), make([]byte, page)
			first := acquire(t, c, x, verbs.Source)
			acquire(t, c, y, verbs.Source).Release()
			first.Release()
			second := acquire(t, c, z, verbs.Source)
			assert.Equal(t, first.Remote(), acquire(t, c, x, verbs.Source).Remote(), "y was idle for longer")

			_, err := c.Acquire(y, verbs.Source)
			require.ErrorIs(t, err, verbs.ErrResources)
			assert.Equal(t, 2*page, dev.peak)
			second.Release()
			c.Trim()
			assert.Equal(t, page, dev.registered())
		})
	}
}

func TestSlowDeviceBlocksOnlyThoseWhoNeedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dev := &ledger{gate: make(chan struct{}, 2)}
		c := newCache(t, dev, 1<<20)
		cached, slow := make([]byte, page), make([]byte, page)
		dev.gate <- struct{}{}
		dev.gate <- struct{}{}
		acquire(t, c, cached, verbs.Source).Release()
		acquire(t, c, mapping(t, page), verbs.Source).Release() // its deregistration waits at the gate

		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() { acquire(t, c, slow, verbs.Source).Release() })
		}
		synctest.Sleep(time.Millisecond)
		acquire(t, c, cached, verbs.Source).Release()
		close(dev.gate)
		callers.Wait()
		assert.Equal(t, 3, c.Registrations())
	})
}

func TestCloseEndsLeasesAndRegistrations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dev := &ledger{gate: make(chan struct{}, 1), closeErr: errors.New("busy")}
		c := newCache(t, dev, 1<<20)
		dev.gate <- struct{}{}
		held := acquire(t, c, make([]byte, page), verbs.Source)

		var callers sync.WaitGroup
		callers.Go(func() {
			_, err := c.Acquire(make([]byte, page), verbs.Source)
			assert.ErrorContains(t, err, "closed")
		})
		synctest.Wait()
		callers.Go(func() { assert.Equal(t, dev.closeErr, c.Close()) })
		synctest.Wait()
		close(dev.gate)
		callers.Wait()
		assert.Zero(t, dev.registered())
		held.Release()
	})
}

func TestDeviceThatDoesNotPin(t *testing.T) {
	dev := &ledger{free: true}
	c, buf := newCache(t, dev, 0), make([]byte, page)
	for range 3 {
		acquire(t, c, buf, verbs.Target).Release()
		assert.Zero(t, dev.registered())
	}
	assert.Equal(t, 3, c.Registrations())
}

func TestEmptyBufferNeedsNoRegistration(t *testing.T) {
	c := newCache(t, &ledger{}, 0)
	acquire(t, c, nil, verbs.Target).Release()
	assert.Zero(t, c.Registrations())
}

func TestConcurrentLeasesStayValidAndWithinBudget(t *testing.T) {
	memories := [][]byte{make([]byte, 8*page), mapping(t, 8*page)}
	rapid.Check(t, func(t *rapid.T) {
		dev := &ledger{limit: page * rapid.IntRange(0, 8).Draw(t, "limit")}
		budget := page * rapid.IntRange(1, 12).Draw(t, "budget")
		c := regcache.New(dev, budget)
		var callers sync.WaitGroup
		for _, script := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 47), 10, 60), 1, 4).Draw(t, "scripts") {
			callers.Go(func() {
				for _, step := range script {
					buf, use := memories[step%2][step/2%4*page:][:(1+step/8%3)*page], verbs.Access(step/24)
					lease, err := c.Acquire(buf, use)
					if err != nil {
						assert.ErrorIs(t, err, verbs.ErrResources)
						continue
					}
					runtime.Gosched()
					assert.True(t, dev.grants(lease, use))
					lease.Release()
				}
			})
		}
		callers.Wait()
		require.NoError(t, c.Close())
		require.LessOrEqual(t, dev.peak, budget)
		require.Zero(t, dev.registered())
	})
}
