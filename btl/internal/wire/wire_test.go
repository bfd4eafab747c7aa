package wire_test

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/btl/internal/wire"
)

func TestControlHasItsSizeAndNoGaps(t *testing.T) {
	control, sum := reflect.TypeFor[wire.Control](), 0
	for field := range control.Fields() {
		sum += int(field.Type.Size())
	}
	require.Equal(t, wire.ControlSize, sum)
	require.EqualValues(t, wire.ControlSize, control.Size())
}

func TestHeadersAndGrantsKeepTheirFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		context, tag := rapid.IntRange(0, int(wire.MaxShortContext)).Draw(t, "context"), rapid.IntRange(0, 1<<31-1).Draw(t, "tag")
		length := rapid.IntRange(0, wire.MaxPayload).Draw(t, "length")
		short, long := wire.Short(wire.Context(context), tag, length), wire.WithControl(length)
		require.Equal(t, []int{context, tag, length, length}, []int{int(short.Context()), int(short.Tag()), short.Length(), long.Length()})
		require.True(t, long.HasControl() && !short.HasControl())
		require.NotZero(t, min(short>>56, long>>56), "the last byte")

		credits, ringBytes := rapid.IntRange(0, wire.MaxCredits).Draw(t, "credits"), rapid.IntRange(0, 1<<20-1).Draw(t, "units")*wire.RingUnit
		grant := wire.NewGrant(credits, ringBytes)
		require.Equal(t, []int{credits, ringBytes}, []int{grant.Credits(), grant.RingBytes()})
	})
}

var offer = wire.Control{Kind: wire.Offer, Send: 1, Piece: 2, Offset: 3, Length: 4, Serial: 5}

func sample() []byte {
	h := wire.WithControl(5)
	record := make([]byte, h.Span())
	copy(record, "hello")
	wire.PutTail(record, h, &offer)
	return wire.AppendGrant(record, 7)
}

func TestParseSendRefusesEveryTruncation(t *testing.T) {
	send := sample()
	record, h, grant, err := wire.ParseSend(send)
	require.NoError(t, err)
	require.Equal(t, "hello", string(record[:h.Length()]))
	require.Equal(t, offer, wire.ControlOf(record))
	require.Equal(t, wire.Grant(7), grant)
	for n := range send {
		for _, part := range [][]byte{send[:n], send[len(send)-n:]} {
			record, _, _, err := wire.ParseSend(part)
			require.Nil(t, record)
			require.Equal(t, n == wire.WordSize, err == nil, "%d bytes; one word is a grant", n)
		}
	}
}

func FuzzParseSend(f *testing.F) {
	f.Add(sample())
	f.Fuzz(func(t *testing.T, send []byte) {
		if record, h, _, err := wire.ParseSend(send); err == nil && record != nil {
			require.Len(t, record, h.Span())
			require.Less(t, h.Length(), len(record))
		}
	})
}
