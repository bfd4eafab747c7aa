package model_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/model"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func TestIdentities(t *testing.T) {
	ports, err := model.Ports()
	require.NoError(t, err)
	var got []string
	for _, port := range ports {
		a, _ := link(t, port.Device[len("model:"):], 1, false)
		attrs := a.Attributes()
		assert.Equal(t, port, attrs.Port)
		assert.True(t, attrs.Pins)
		assert.NotImplements(t, (*verbs.Direct)(nil), a.QP)
		got = append(got, fmt.Sprintf("%s %#x/%d mtu=%d ordered=%t shared=%t immediate=%t",
			port, port.VendorID, port.PartID, port.ActiveMTU, a.Granted().Ordered, attrs.SharedDepth > 0, attrs.Immediate))
	}
	assert.Equal(t, []string{
		"model:qlogic 0x1175/29216 mtu=2048 ordered=false shared=false immediate=true",
		"model:qlogic-pcie 0x1077/29216 mtu=2048 ordered=false shared=false immediate=true",
		"model:mlx5 0x2c9/4115 mtu=4096 ordered=true shared=true immediate=true",
		"model:mlx4 0x2c9/4099 mtu=4096 ordered=false shared=true immediate=true",
		"model:mthca 0x2c9/25204 mtu=2048 ordered=false shared=false immediate=true",
		"model:iwarp 0x1425/25608 mtu=1024 ordered=false shared=false immediate=false",
		"model:tiny 0x2c9/23108 mtu=1024 ordered=false shared=false immediate=true",
	}, got)

	_, err = model.Open(verbs.Port{Device: "model:mlx9"}, verbs.Config{})
	assert.ErrorContains(t, err, "model:mlx5")
}

// The receiver does what openib's eager RDMA did: it takes a message as whole
// once its last byte shows. The clock stands still, so only polls move a write on.
func TestPollingTheLastByte(t *testing.T) {
	const messages = 50
	for _, c := range []struct {
		sender, receiver string
		op               verbs.Op
		corrupt          int
	}{
		{"qlogic", "qlogic", verbs.OpWrite, messages},
		{"qlogic-pcie", "qlogic-pcie", verbs.OpWrite, messages},
		{"mlx5", "qlogic", verbs.OpWrite, messages},
		{"qlogic", "mlx5", verbs.OpWrite, 0},
		{"mlx5", "mlx5", verbs.OpWrite, 0},
		{"qlogic", "qlogic", verbs.OpWriteImm, 0}, // waits for the completion instead
	} {
		synctest.Test(t, func(t *testing.T) {
			a := newEnd(t, open(t, c.sender, 1), verbs.QPConfig{Capacity: small, MTU: 1024, Initiator: true})
			b := newEnd(t, open(t, c.receiver, 1), verbs.QPConfig{Capacity: small, MTU: 1024})
			verbstest.Connect(t, a.QP, b.QP)
			out, corrupt := make([]verbs.Completion, 1), 0
			for i := 1; i <= messages; i++ {
				n := 8 * i * i
				message, slot := bytes.Repeat([]byte{byte(i)}, n), b.memory.Bytes[:n]
				copy(a.memory.Bytes, message)
				w := a.write(b, n)
				arrived := func() bool { return slot[n-1] == byte(i) }
				if w.Op = c.op; c.op == verbs.OpWriteImm {
					require.NoError(t, b.PostRecv(b.receives(1, 0)))
					arrived = func() bool { return b.Poll(out) > 0 }
				}
				a.post(w)
				completions := 0
				for !arrived() {
					completions += a.Poll(out)
				}
				if !bytes.Equal(message, slot) {
					corrupt++
				}
				if completions == 0 {
					require.NoError(t, a.nextError())
				}
				require.Equal(t, message, slot, "after the completion")
			}
			assert.Equal(t, c.corrupt, corrupt, "%+v", c)
		})
	}
}

func TestScatteredWriteFinishesWithNoPoll(t *testing.T) {
	a, b := link(t, "qlogic", 1, false)
	require.NoError(t, b.PostRecv(b.receives(1, 0)))
	require.NoError(t, b.Arm())
	w := a.write(b, 1000)
	w.Op = verbs.OpWriteImm
	a.post(w)
	require.True(t, readable(b.Device, patience))
	require.NoError(t, b.nextError())
}

// The sender stops polling while its last messages still wait for a receive.
func TestSenderRetriesWithNoPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := link(t, "mlx4", 1, true)
		sent := 0
		for out := make([]verbs.Completion, 1); sent == 0 || a.Poll(out) > 0; sent++ {
			require.Less(t, sent, 1000, "an empty shared queue never held the sender up")
			require.NoError(t, a.Arm())
			a.post(verbs.Work{Op: verbs.OpSend, Signal: true})
		}
		for range sent {
			require.NoError(t, b.queue.PostRecv(b.receives(1, 8)))
			require.NoError(t, b.nextError())
			synctest.Sleep(time.Millisecond)
		}
		assert.True(t, readable(a.Device, 0))
	})
}

func TestSeedDrivesDelaysAndRefusals(t *testing.T) {
	history := func(seed uint64) (polls []int, refused []bool) {
		a, b := link(t, "tiny", seed, false)
		for range 100 {
			a.post(a.write(b, 8))
			_, n := a.next()
			region, err := a.Register(make([]byte, 8), verbs.Source)
			polls, refused = append(polls, n), append(refused, errors.Is(err, verbs.ErrResources))
			if err == nil {
				require.NoError(t, region.Close())
			}
		}
		return polls, refused
	}
	polls, refused := history(1)
	assert.Greater(t, slices.Max(polls), 5)
	assert.Subset(t, refused, []bool{true, false})

	samePolls, sameRefused := history(1)
	assert.Equal(t, polls, samePolls)
	assert.Equal(t, refused, sameRefused)
	otherPolls, otherRefused := history(2)
	assert.NotEqual(t, polls, otherPolls)
	assert.NotEqual(t, refused, otherRefused)
}

func TestAllocCountsAsLockedMemory(t *testing.T) {
	a, _ := link(t, "qlogic", 1, false)
	rest, err := a.Alloc(8<<20 - regionSize)
	require.NoError(t, err)
	_, err = a.Alloc(1)
	require.ErrorIs(t, err, verbs.ErrResources)
	_, err = a.Register(make([]byte, 1), verbs.Source)
	require.ErrorIs(t, err, verbs.ErrResources)

	require.NoError(t, rest.Close())
	region, err := a.Register(make([]byte, 1), verbs.Source)
	require.NoError(t, err)
	require.NoError(t, region.Close())
}

func BenchmarkMessage(b *testing.B) {
	for _, name := range []string{"qlogic", "mlx5"} {
		b.Run(name, func(b *testing.B) {
			from, to := link(b, name, 1, false)
			w, receive := from.write(to, 256), to.receives(1, 0)
			w.Op = verbs.OpWriteImm
			for b.Loop() {
				require.NoError(b, to.PostRecv(receive))
				require.NoError(b, errors.Join(from.Post([]verbs.Work{w}), from.nextError(), to.nextError()))
			}
		})
	}
}

func BenchmarkOpen(b *testing.B) {
	for b.Loop() {
		require.NoError(b, open(b, "qlogic", 1).Close())
	}
}
