package ring_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/btl/internal/ring"
	"github.com/gobtl/gobtl/btl/internal/wire"
)

// Room is returned only when it is due, so this also shows that the least ring never stalls.
func TestRecordsComeOutAsTheyWentIn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		maxPayload := rapid.IntRange(64, 3000).Draw(t, "maxPayload")
		memory := make([]byte, ring.MinSize(maxPayload)+wire.RingUnit*rapid.IntRange(0, 50).Draw(t, "extra"))
		w, r := ring.NewWriter(len(memory), maxPayload, memory), ring.NewReader(memory, maxPayload)
		var unread []wire.Header
		payload := func(h wire.Header) []byte { return bytes.Repeat([]byte{byte(h.Length()) | 0x80}, h.Length()) }
		read := func() {
			require.NotEmpty(t, unread, "the writer is stalled on an empty ring")
			h := unread[0]
			require.Equal(t, h, r.Peek())
			record := r.Record(h)
			require.Equal(t, payload(h), record[:h.Length()])
			if h.HasControl() {
				require.Equal(t, h.Length(), wire.ControlOf(record).Length)
			}
			if r.Release(record); r.Due() {
				w.Return(r.Return())
			}
			if unread = unread[1:]; len(unread) == 0 {
				require.Zero(t, r.Peek(), "old bytes look like a header")
			}
		}
		for i := range 300 {
			length := rapid.IntRange(0, maxPayload).Draw(t, "length")
			h, control := wire.Short(0, i, length), (*wire.Control)(nil)
			if i%3 == 0 {
				h, control = wire.WithControl(length), &wire.Control{Length: length}
			}
			store := func() bool {
				if control != nil {
					w.PutControl(h, control)
				}
				return w.Store(h, payload(h))
			}
			for !store() {
				read()
			}
			unread = append(unread, h)
			for drain := rapid.IntRange(0, 30).Draw(t, "drain") == 30; drain && len(unread) > 0; {
				read()
			}
		}
	})
}
