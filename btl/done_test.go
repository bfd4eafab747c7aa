package btl_test

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
)

// Done's reader takes no lock, so the race detector shows a channel that closes too early.
func TestTheBufferIsFilledWhenDoneCloses(t *testing.T) {
	require.NoError(t, btl.RunLocal(t.Context(), 2, func(ctx context.Context, c *btl.Comm) error {
		for round := range byte(200) {
			want, got := bytes.Repeat([]byte{round + 1}, 30_000), make([]byte, 30_000)
			if c.Rank() == 0 {
				if _, err := c.Recv(ctx, 1, 0, got); err != nil {
					return err
				}
				if err := c.Send(ctx, 1, 0, want); err != nil {
					return err
				}
				continue
			}
			done := c.Irecv(0, 0, got).Done()
			if err := c.Send(ctx, 0, 0, got[:0]); err != nil {
				return err
			}
			if <-done; got[len(got)-1] != want[0] {
				return errors.New("Done closed before the message was in the buffer")
			}
		}
		return nil
	}))
}
