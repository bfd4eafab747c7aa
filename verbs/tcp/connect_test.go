package tcp

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func TestWrongTokenLeavesQueuePairToItsPeer(t *testing.T) {
	t.Parallel()
	d := openForTest(t, oneHost)
	a, b := newEnd(t, d, true), newEnd(t, d, false)
	forged := qp{dev: d, number: b.number}
	require.ErrorIs(t, newEnd(t, d, true).Connect(t.Context(), forged.Address()), reach.ErrUnreachable)

	verbstest.Connect(t, a, b)
	b.expect(0)
	a.post(inline())
	b.awaitRecv(0)
}

func TestConnectEnds(t *testing.T) {
	for name, c := range map[string]struct {
		interrupt func(ours, theirs end, cancel func())
		want      string
	}{
		"Cancelled":  {func(_, _ end, cancel func()) { cancel() }, context.Canceled.Error()},
		"Closed":     {func(ours, _ end, _ func()) { ours.Close() }, net.ErrClosed.Error()},
		"PeerClosed": {func(_, theirs end, _ func()) { theirs.Close() }, "peer"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := openForTest(t, oneHost)
			ours, theirs := newEnd(t, d, false), newEnd(t, d, true)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			time.AfterFunc(2*headStart, func() { c.interrupt(ours, theirs, cancel) })
			require.ErrorContains(t, ours.Connect(ctx, theirs.Address()), c.want)
		})
	}
}

func TestBadConfiguration(t *testing.T) {
	d := openForTest(t, oneHost)
	require.ErrorContains(t, newEnd(t, d, true).Connect(t.Context(), verbs.Address{Bytes: []byte("{}")}), "not that of a tcp queue pair")

	_, err := Open(d.port, verbs.Config{OneHost: true, Networks: []string{"nosuch0"}})
	require.ErrorContains(t, err, "nosuch0")
	_, err = Open(d.port, verbs.Config{OneHost: true, LowPort: d.endpoint.Port, HighPort: d.endpoint.Port})
	require.ErrorContains(t, err, "tcp_port_range")
}
