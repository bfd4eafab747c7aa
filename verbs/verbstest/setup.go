package verbstest

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

func testAttributes(r *rig) {
	attrs := r.a.attrs
	assert.NotEmpty(r, attrs.Port.Device)
	assert.NotEmpty(r, attrs.Fabric)
	assert.Equal(r, attrs.Fabric, r.b.attrs.Fabric)
	assert.Positive(r, attrs.MaxMessage)
	assert.Zero(r, r.a.Poll(make([]verbs.Completion, 1)), "completions of a new device")

	a, _ := r.pair()
	granted := a.Granted()
	assert.GreaterOrEqual(r, granted.SendDepth, min(usual.SendDepth, max(attrs.Limits.SendDepth, 1)))
	assert.GreaterOrEqual(r, granted.RecvDepth, min(usual.RecvDepth, max(attrs.Limits.RecvDepth, 3)))
	assert.GreaterOrEqual(r, granted.Gather, min(usual.Gather, max(attrs.Limits.Gather, 1)))
	assert.GreaterOrEqual(r, granted.Inline, 0)
	if attrs.Port.ActiveMTU > 0 {
		assert.Equal(r, r.a.config(usual).MTU, granted.MTU)
	}
	if attrs.SharedDepth == 0 {
		_, err := r.a.NewSharedQueue(1)
		assert.ErrorIs(r, err, errors.ErrUnsupported)
	}
}

func testAlloc(r *rig) {
	for _, n := range []int{1, 4096, 4097, 4096, 1 << 20, 1 << 20} {
		region := r.a.alloc(n)
		require.Zero(r, mem.Address(region.Bytes)%uintptr(os.Getpagesize()), "offset in its page")
		r.same(make([]byte, n), region.Bytes)
		copy(region.Bytes, pattern(n, n)) // the next one may be the same memory
		require.NoError(r, region.Close())
	}
}

func testLockable(r *rig) {
	limit := r.a.attrs.Lockable
	if limit == 0 || limit > 256<<20 {
		r.Skip("the device has no limit on locked memory that a test can reach")
	}
	buf := make([]byte, limit+1)
	_, err := r.a.Register(buf, verbs.Target)
	require.ErrorIs(r, err, verbs.ErrResources)
	for range 4 { // closing gives the allowance back
		require.NoError(r, r.a.register(buf[:limit/3], verbs.Target).Close())
	}
}

// An excessive size is granted, cut down or refused with ErrResources.
func testOversized(r *rig) {
	limits := r.a.attrs.Limits
	for _, size := range []verbs.Capacity{
		{SendDepth: limits.SendDepth + 1, RecvDepth: 3, Gather: 1},
		{SendDepth: 1, RecvDepth: limits.RecvDepth + 1, Gather: 1},
		{SendDepth: 1, RecvDepth: 3, Gather: limits.Gather + 1},
		{SendDepth: 1, RecvDepth: 3, Gather: 1, Inline: 1 << 20},
	} {
		qp, err := r.a.NewQP(r.a.config(size))
		if err != nil {
			require.ErrorIs(r, err, verbs.ErrResources, "%+v", size)
			continue
		}
		require.NoError(r, qp.Close())
	}
	r.run(newFlow(r.pair()))
}

func testLateConnect(r *rig) {
	for _, initiatorIsLate := range []bool{false, true} {
		early, late := r.a.newEnd(usual, nil), r.b.newEnd(usual, nil)
		if initiatorIsLate {
			early, late = late, early
		}
		inbox := late.side.alloc(8)
		late.expect(1, whole(inbox))
		require.NoError(r, connect(r.Context(), early.QP, late.QP, func() { time.Sleep(3 * moment) }))

		source := early.side.filled(pattern(1, 8))
		early.do(verbs.Work{Op: verbs.OpSend, Local: part(source, 0, 8)})
		late.awaitRecv(1, 8)
		r.same(source.Bytes, inbox.Bytes)
	}
}

func testBadAddress(r *rig) {
	for _, s := range []*side{r.a, r.b} {
		for _, junk := range [][]byte{nil, {0xff}} {
			ctx, cancel := context.WithTimeout(r.Context(), 3*moment)
			assert.Error(r, s.newEnd(usual, nil).Connect(ctx, verbs.Address{Bytes: junk}))
			cancel()
		}
	}
}

// This case is mostly for the race detector.
func testSetUpBesideTraffic(r *rig) {
	var group errgroup.Group
	finished := make(chan struct{})
	for range 2 {
		group.Go(func() error { return r.setUpAndTearDown(5) })
	}
	go func() {
		_ = group.Wait() // checked below
		close(finished)
	}()
	defer func() { <-finished }()

	for busy := true; busy; {
		a, b := r.pair()
		f := newFlow(a, b)
		r.run(f)
		a.mayFail, b.mayFail = true, true
		require.NoError(r, errors.Join(a.close(), b.close(), f.source.Close(), f.inbox.Close()))
		select {
		case <-finished:
			busy = false
		default:
		}
	}
	require.NoError(r, group.Wait())
}

// setUpAndTearDown makes and closes connections and regions. It may run on any goroutine.
func (r *rig) setUpAndTearDown(rounds int) error {
	for range rounds {
		var qps []verbs.QP
		var closers []func() error
		var errs []error
		for _, s := range []*side{r.a, r.b} {
			config := s.config(usual)
			config.Tag = ignoredTag
			qp, err := s.sizer.NewQP(config)
			if err == nil {
				qps, closers = append(qps, qp), append(closers, qp.Close)
			}
			region, allocErr := s.Alloc(4096)
			if allocErr == nil {
				closers = append(closers, region.Close)
			}
			errs = append(errs, err, allocErr)
		}
		if len(qps) == 2 {
			errs = append(errs, connect(r.Context(), qps[0], qps[1], func() {}))
		}
		for _, closeOne := range closers {
			errs = append(errs, closeOne())
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
	}
	return nil
}
