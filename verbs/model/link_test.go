package model_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

const (
	patience   = time.Minute
	regionSize = 128 << 10
)

var small = verbs.Capacity{SendDepth: 2, RecvDepth: 3, Gather: 1}

// An end is a device with one queue pair and one region.
type end struct {
	verbs.Device
	verbs.QP
	tb     testing.TB
	memory *verbs.Region
	queue  verbs.SharedQueue
}

func newEnd(tb testing.TB, dev verbs.Device, config verbs.QPConfig) *end {
	qp, err := dev.NewQP(config)
	require.NoError(tb, err)
	memory, err := dev.Alloc(regionSize)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		assert.NoError(tb, qp.Close())
		assert.NoError(tb, memory.Close())
		assert.NoError(tb, dev.Close())
	})
	return &end{dev, qp, tb, memory, config.Shared}
}

// link connects two devices of a model. If shared is set, b has a shared queue.
func link(tb testing.TB, name string, seed uint64, shared bool) (a, b *end) {
	a = newEnd(tb, open(tb, name, seed), verbs.QPConfig{Capacity: small, MTU: 1024, Initiator: true})
	dev, config := open(tb, name, seed), verbs.QPConfig{Capacity: small, MTU: 1024}
	if shared {
		var err error
		config.Shared, err = dev.NewSharedQueue(small.RecvDepth)
		require.NoError(tb, err)
	}
	b = newEnd(tb, dev, config)
	verbstest.Connect(tb, a.QP, b.QP)
	return a, b
}

// write is a signalled write of n bytes to the start of the peer's region.
func (e *end) write(peer *end, n int) verbs.Work {
	return verbs.Work{Op: verbs.OpWrite, Signal: true, Local: []verbs.Segment{e.memory.Segment(0, n)}, Remote: peer.memory.Start}
}

func (e *end) post(batch ...verbs.Work) { require.NoError(e.tb, e.Post(batch)) }

func (e *end) receives(count, n int) []verbs.Receive {
	batch := make([]verbs.Receive, count)
	for i := range batch {
		batch[i] = verbs.Receive{ID: verbs.WorkID(i), Buffer: e.memory.Segment(i*n, n)}
	}
	return batch
}

// next returns the next completion, and the number of polls that it took.
func (e *end) next() (c verbs.Completion, polls int) {
	out := make([]verbs.Completion, 1)
	for polls = 1; e.Poll(out) == 0; polls++ {
		if polls > 10_000 {
			e.tb.Fatal("no completion came")
		}
	}
	return out[0], polls
}

func (e *end) nextError() error {
	c, _ := e.next()
	return c.Err
}
