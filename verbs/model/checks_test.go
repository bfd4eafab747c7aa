package model_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
)

func requireViolation(t *testing.T, err error, want string) {
	t.Helper()
	require.ErrorContains(t, err, want)
	require.Regexp(t, `^model:.*; hardware would have `, err.Error())
}

func readable(dev verbs.Device, limit time.Duration) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(dev.Descriptor()), Events: unix.POLLIN}}, int(limit.Milliseconds()))
		if err != unix.EINTR {
			return n > 0
		}
	}
}

func TestBrokenRuleFailsTheQPAndWakesItsOwner(t *testing.T) {
	// edited posts a valid write after edit has spoilt it.
	edited := func(edit func(a *end, w *verbs.Work)) func(a, b *end) {
		return func(a, b *end) {
			w := a.write(b, 100)
			edit(a, &w)
			_ = a.Post([]verbs.Work{w}) // Poll has to report it too
		}
	}
	source := func(e *end) *verbs.Region {
		region, err := e.Register(make([]byte, 100), verbs.Source)
		require.NoError(e.tb, err)
		return region
	}
	for _, c := range []struct {
		model, want string
		misuse      func(a, b *end)
	}{
		{"mlx5", "send queue of 2 was overrun", func(a, _ *end) {
			a.post(verbs.Work{Op: verbs.OpWrite}, verbs.Work{Op: verbs.OpWrite})
			for range 100 {
				require.Zero(a.tb, a.Poll(make([]verbs.Completion, 1)))
			}
			require.Error(a.tb, a.Post([]verbs.Work{{Op: verbs.OpWrite}}))
		}},
		{"mlx5", "overrun its completion queue", func(a, b *end) {
			require.NoError(a.tb, a.PostRecv(a.receives(3, 8)))
			b.post(verbs.Work{Op: verbs.OpSend})
			require.Error(a.tb, a.PostRecv(a.receives(1, 8)))
		}},
		{"mlx5", "not from Alloc", func(a, _ *end) {
			region := source(a)
			require.Error(a.tb, a.PostRecv([]verbs.Receive{{Buffer: region.Segment(0, 8)}}))
			require.NoError(a.tb, region.Close())
		}},
		{"mlx4", "no receive posted", edited(func(_ *end, w *verbs.Work) { w.Op = verbs.OpSend })},
		{"qlogic", "no receive posted", edited(func(_ *end, w *verbs.Work) { w.Op = verbs.OpWriteImm })},
		{"mlx4", "names no open region", edited(func(_ *end, w *verbs.Work) { w.Local[0].Key++ })},
		{"mlx4", "outside their key's region", edited(func(_ *end, w *verbs.Work) { w.Local[0].Bytes = make([]byte, 8) })},
		{"mlx4", "remote access error", edited(func(_ *end, w *verbs.Work) { w.Remote.Key++ })},
		{"qlogic", "remote access error", edited(func(_ *end, w *verbs.Work) { w.Remote = w.Remote.Add(regionSize - 99) })},
		{"mlx4", "not below 1<<63", edited(func(_ *end, w *verbs.Work) { w.ID = 1 << 63 })},
		{"iwarp", "not supported", edited(func(_ *end, w *verbs.Work) { w.Op = verbs.OpWriteImm })},
		{"tiny", "2 segments exceed", edited(func(_ *end, w *verbs.Work) { w.Local = append(w.Local, w.Local[0]) })},
		{"qlogic", "100 inline bytes exceed", edited(func(_ *end, w *verbs.Work) { w.Inline = true })},
		{"iwarp", "cannot be inline", edited(func(_ *end, w *verbs.Work) { w.Op, w.Inline = verbs.OpRead, true })},
		{"tiny", "largest message", edited(func(a *end, w *verbs.Work) { w.Local[0] = a.memory.Segment(0, 64<<10+1) })},
		{"mthca", "registered as a Source", edited(func(a *end, w *verbs.Work) {
			region := source(a)
			a.tb.Cleanup(func() { assert.NoError(a.tb, region.Close()) })
			w.Op, w.Local[0] = verbs.OpRead, region.Segment(0, 100)
		})},
		{"mlx5", "request 7 changed before its completion", func(a, b *end) {
			w := a.write(b, 100)
			w.ID, w.Signal = 7, false
			a.post(w, verbs.Work{Op: verbs.OpWrite, Signal: true})
			a.memory.Bytes[50]++
		}},
		{"qlogic", "closed before the completion", func(a, b *end) {
			region, w := source(a), a.write(b, 100)
			w.Local[0] = region.Segment(0, 100)
			a.post(w)
			require.Error(a.tb, region.Close())
		}},
	} {
		t.Run(c.model+"/"+c.want, func(t *testing.T) {
			a, b := link(t, c.model, 1, false)
			require.NoError(t, a.Arm())
			c.misuse(a, b)
			require.True(t, readable(a.Device, patience))
			requireViolation(t, a.nextError(), c.want)

			if err := a.Post([]verbs.Work{{Op: verbs.OpWrite, Signal: true}}); err == nil {
				require.Error(t, a.nextError(), "a later request")
			}
		})
	}
}

func TestSetUpRules(t *testing.T) {
	ends := func(t *testing.T, mtuB int, initiatorB bool) (a, b *end) {
		return newEnd(t, open(t, "qlogic", 1), verbs.QPConfig{Capacity: small, MTU: 2048, Initiator: true}),
			newEnd(t, open(t, "mlx5", 1), verbs.QPConfig{Capacity: small, MTU: mtuB, Initiator: initiatorB})
	}
	a, b := ends(t, 4096, false)
	requireViolation(t, a.Connect(t.Context(), b.Address()), "2048 here and 4096 at the peer")
	requireViolation(t, b.Connect(t.Context(), a.Address()), "4096 here and 2048 at the peer")

	a, b = ends(t, 2048, true)
	requireViolation(t, a.Connect(t.Context(), b.Address()), "Initiator is true at both ends")
	requireViolation(t, a.Post([]verbs.Work{{Op: verbs.OpWrite}}), "before Connect")

	_, err := a.NewQP(verbs.QPConfig{Capacity: small, MTU: 4096})
	requireViolation(t, err, "a port that runs at 2048")
	require.NotErrorIs(t, err, verbs.ErrResources)

	require.NoError(t, b.QP.Close())
	requireViolation(t, b.PostRecv(b.receives(1, 8)), "after Close")

	region, err := b.Alloc(1)
	require.NoError(t, err)
	require.NoError(t, region.Close())
	requireViolation(t, region.Close(), "closed twice")
}

func TestSharedQueueRules(t *testing.T) {
	a, b := link(t, "mlx5", 1, true)
	require.NoError(t, b.queue.PostRecv(b.receives(3, 8)))
	requireViolation(t, b.queue.PostRecv(b.receives(1, 8)), "receive queue of 3 was overrun")
	requireViolation(t, b.queue.Close(), "closed before a queue pair")
	_, err := a.NewQP(verbs.QPConfig{Capacity: small, MTU: 1024, Shared: b.queue})
	requireViolation(t, err, "another device's")

	w := a.write(b, 9)
	w.Op = verbs.OpSend
	a.post(w)
	c, _ := b.next()
	requireViolation(t, c.Err, "sent 9 bytes to a receive of 8")
	assert.Equal(t, verbs.OpRecv, c.Op, "the buffer comes back")
}

func TestOverlappingCallsFailTheDevice(t *testing.T) {
	a, _ := link(t, "mlx5", 1, false)
	var failure atomic.Pointer[verbs.Completion]
	var callers sync.WaitGroup
	deadline := time.Now().Add(patience)
	for range 2 {
		callers.Go(func() {
			out := make([]verbs.Completion, 1)
			for failure.Load() == nil && time.Now().Before(deadline) {
				if a.Poll(out) > 0 {
					failure.Store(&out[0])
				}
			}
		})
	}
	callers.Wait()
	require.NotNil(t, failure.Load())
	requireViolation(t, failure.Load().Err, "overlapped")
	assert.Equal(t, verbs.EveryQP, failure.Load().QP)
}
