package verbs_test

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/model"
)

// picky is a model that counts attempts, and may refuse more than the model does.
type picky struct {
	verbs.Device
	refuse   func(verbs.Capacity) error
	attempts atomic.Int32
	log      bytes.Buffer
}

func (p *picky) NewQP(config verbs.QPConfig) (verbs.QP, error) {
	p.attempts.Add(1)
	if err := p.refuse(config.Capacity); err != nil {
		return nil, err
	}
	return p.Device.NewQP(config)
}

func (p *picky) NewSharedQueue(depth int) (verbs.SharedQueue, error) {
	p.attempts.Add(1)
	if err := p.refuse(verbs.Capacity{RecvDepth: depth}); err != nil {
		return nil, err
	}
	return p.Device.NewSharedQueue(depth)
}

func (p *picky) sizer() *verbs.Sizer { return verbs.NewSizer(p, zerolog.New(&p.log)) }

func (p *picky) refuseIf(tooLarge func(verbs.Capacity) bool) {
	p.refuse = func(c verbs.Capacity) error {
		if tooLarge(c) {
			return verbs.ErrResources
		}
		return nil
	}
}

func openPicky(t *testing.T, name string) *picky {
	dev, err := model.Open(verbs.Port{Device: "model:" + name}, verbs.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	return &picky{Device: dev, refuse: func(verbs.Capacity) error { return nil }}
}

func size(send, recv, gather, inline int) verbs.Capacity {
	return verbs.Capacity{SendDepth: send, RecvDepth: recv, Gather: gather, Inline: inline}
}

func granted(t assert.TestingT, s *verbs.Sizer, asked verbs.Capacity) verbs.Capacity {
	qp, err := s.NewQP(verbs.QPConfig{Capacity: asked, MTU: 1024})
	if !assert.NoError(t, err) {
		return verbs.Capacity{}
	}
	defer func() { assert.NoError(t, qp.Close()) }()
	return qp.Granted().Capacity
}

func TestSizerLosesOnlyWhatWasTooLarge(t *testing.T) {
	for _, c := range []struct {
		name, model string
		asked, want verbs.Capacity
		level       string // of the one log line
	}{
		{"send requests", "mlx5", size(8224, 256, 3, 220), size(8192, 256, 3, 220), "warn"},
		{"the same on mlx4", "mlx4", size(8224, 256, 3, 220), size(8224, 256, 3, 220), ""},
		{"gather entries", "mthca", size(128, 256, 30, 128), size(128, 256, 29, 128), "warn"},
		{"inline bytes", "mlx5", size(128, 256, 3, 4096), size(128, 256, 3, 988), "warn"},
		{"more inline than asked", "mlx5", size(128, 256, 3, 128), size(128, 256, 3, 156), ""},
		{"all the inline there is", "mlx4", size(128, 256, 3, -1), size(128, 256, 3, 912), ""},
		{"no inline granted", "qlogic", size(16, 16, 3, 128), size(16, 16, 3, 0), "info"},
		{"advertised limits", "qlogic", size(128, 256, 3, 0), size(32, 64, 3, 0), "warn"},
		{"everything", "tiny", size(128, 256, 3, 128), size(2, 3, 1, 0), "warn"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dev := openPicky(t, c.model)
			sizer := dev.sizer()
			var callers sync.WaitGroup
			for range 4 {
				callers.Go(func() { assert.Equal(t, c.want, granted(t, sizer, c.asked)) })
			}
			callers.Wait()
			assert.Less(t, dev.attempts.Swap(0), int32(40), "one search serves all")
			assert.Equal(t, c.want, granted(t, sizer, c.asked))
			assert.EqualValues(t, 1, dev.attempts.Load())

			if c.level == "" {
				assert.Empty(t, dev.log.String())
				return
			}
			assert.Equal(t, 1, strings.Count(dev.log.String(), "\n"))
			assert.Regexp(t, `"level":"`+c.level+`".*"asked":"\d+ send.*"granted":"\d+ send`, dev.log.String())
		})
	}
}

func TestSizerFindsEveryMaximum(t *testing.T) {
	dev := openPicky(t, "mlx4")
	rapid.Check(t, func(t *rapid.T) {
		draw := func(label string) verbs.Capacity {
			return size(rapid.IntRange(1, 500).Draw(t, label), rapid.IntRange(3, 500).Draw(t, label),
				rapid.IntRange(1, 32).Draw(t, label), rapid.IntRange(0, 900).Draw(t, label))
		}
		least := func(a, b verbs.Capacity) verbs.Capacity {
			return size(min(a.SendDepth, b.SendDepth), min(a.RecvDepth, b.RecvDepth), min(a.Gather, b.Gather), min(a.Inline, b.Inline))
		}
		asked, most := draw("asked"), draw("most")
		dev.refuseIf(func(c verbs.Capacity) bool { return least(c, most) != c })
		require.Equal(t, least(asked, most), granted(t, dev.sizer(), asked))
	})
}

func TestSizerWithLimitsThatDependOnEachOther(t *testing.T) {
	dev := openPicky(t, "mlx4")
	dev.refuseIf(func(c verbs.Capacity) bool { return c.SendDepth*(64+c.Inline) > 1<<16 })
	assert.Equal(t, size(256, 8, 3, 192), granted(t, dev.sizer(), size(512, 8, 3, 192)))
	assert.Equal(t, size(512, 8, 3, 64), granted(t, dev.sizer(), size(512, 8, 3, -1)))
}

func TestSizerSearchesAgainWhenRoomRunsOut(t *testing.T) {
	dev := openPicky(t, "mlx4")
	sizer := dev.sizer()
	for _, most := range []int{100, 10} {
		dev.refuseIf(func(c verbs.Capacity) bool { return c.RecvDepth > most })
		assert.Equal(t, size(8, most, 1, 0), granted(t, sizer, size(8, 256, 1, 0)))
	}
}

func TestSizerErrors(t *testing.T) {
	dev := openPicky(t, "mlx5")
	config := verbs.QPConfig{Capacity: size(128, 256, 3, 64), MTU: 1024}
	for cause, attempts := range map[error]int32{verbs.ErrResources: 2, errors.New("the port is down"): 1} {
		dev.refuse = func(verbs.Capacity) error { return cause }
		_, err := dev.sizer().NewQP(config)
		assert.ErrorIs(t, err, cause)
		assert.ErrorContains(t, err, "model:mlx5 with 128 send requests, 256 receives, 3 gather entries, 64 inline bytes")
		assert.Equal(t, attempts, dev.attempts.Swap(0))
	}
	_, err := dev.sizer().NewQP(verbs.QPConfig{})
	assert.ErrorContains(t, err, "start at 1")
	_, err = dev.sizer().NewSharedQueue(0)
	assert.ErrorContains(t, err, "the least is 1")
	_, err = openPicky(t, "iwarp").sizer().NewSharedQueue(8)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestSizerSharedQueue(t *testing.T) {
	dev := openPicky(t, "mlx5")
	dev.refuseIf(func(c verbs.Capacity) bool { return c.RecvDepth > 5000 })
	sizer := dev.sizer()
	for _, attempts := range []int32{3, 1} {
		queue, err := sizer.NewSharedQueue(1 << 20)
		require.NoError(t, err)
		assert.Equal(t, 16383/4, queue.Depth())
		assert.Equal(t, attempts, dev.attempts.Swap(0))

		_, err = sizer.NewQP(verbs.QPConfig{Capacity: size(8, 1<<20, 1, 0), MTU: 1024, Shared: queue})
		require.NoError(t, err)
		assert.EqualValues(t, 1, dev.attempts.Swap(0), "RecvDepth is unused")
	}
	assert.Equal(t, 1, strings.Count(dev.log.String(), "\n"))
}

func TestShrinkStopsAtTheLeast(t *testing.T) {
	var tried []int
	_, n, err := verbs.Shrink(100, 20, func(n int) (struct{}, error) {
		tried = append(tried, n)
		return struct{}{}, verbs.ErrResources
	})
	assert.ErrorIs(t, err, verbs.ErrResources)
	assert.Equal(t, 20, n)
	assert.Equal(t, []int{100, 50, 25, 20}, tried)
}
