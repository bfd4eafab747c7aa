package btl

import (
	"context"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl/internal/wire"
)

// Rank 0 has a send announced and a piece offered, both with id 0, when each record comes.
func TestRecordsThatNoCorrectPeerSendsAreRefused(t *testing.T) {
	const size = 100
	for name, c := range map[string]wire.Control{
		"unknown kind":            {Kind: 99},
		"offer for no send":       {Kind: wire.Offer, Send: 7, Length: 1},
		"offer past the end":      {Kind: wire.Offer, Offset: 1, Length: size},
		"offer before the start":  {Kind: wire.Offer, Offset: -1, Length: 1},
		"more taken than sent":    {Kind: wire.Taken, Length: size + 1},
		"more written than asked": {Kind: wire.Written, Length: size + 1},
		"written to no piece":     {Kind: wire.Written, Piece: 7, Length: 1},
		"negative length":         {Kind: wire.Announce, Length: -1},
		"negative tag":            {Kind: wire.Message, Tag: -1},
		"refusal of no send":      {Kind: wire.Refuse, Send: 7},
		"ring too small":          {Kind: wire.RingOffer, Length: wire.RingUnit},
		"start with no ring":      {Kind: wire.RingStart},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			_ = RunLocal(ctx, 2, func(ctx context.Context, comm *Comm) error {
				if _, err := comm.Route(ctx, 1-comm.Rank()); err != nil || comm.Rank() == 1 {
					if assert.NoError(t, err) {
						_, err = comm.Probe(ctx, 0, 1)
					}
					return err
				}
				requests := []Request{comm.Isend(1, 0, make([]byte, size)), comm.Irecv(1, 0, make([]byte, size))}
				e := comm.engine
				e.mu.Lock()
				l := e.peers[1].link
				e.offers.Add(e.newPiece(&request{peer: l.peer, buf: make([]byte, size)}, 0, size))
				record := make([]byte, wire.WithControl(0).Span())
				wire.PutTail(record, wire.WithControl(0), &c)
				l.onRecord(wire.WithControl(0), record)
				failure := l.err
				e.mu.Unlock()
				if assert.ErrorContains(t, failure, "protocol violation") {
					assert.ErrorIs(t, WaitAll(ctx, requests...), ErrPeerLost)
				}
				return errAbandoned
			}, WithLogger(zerolog.Nop()), WithSetting("devices", "shm"), WithSetting("eager_limit", "0"), WithSetting("use_eager_rdma", "0"))
			require.NoError(t, ctx.Err())
		})
	}
}

func TestAQueuedWithdrawalSparesTheNextSendWithItsID(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, RunLocal(ctx, 2, func(ctx context.Context, c *Comm) error {
		if _, err := c.Route(ctx, 1-c.Rank()); err != nil {
			return err
		}
		if c.Rank() == 1 {
			if _, err := c.Recv[byte](ctx, 0, 1, nil); err != nil {
				return err
			}
			return WaitAll(ctx, c.Irecv[byte](0, 0, nil))
		}
		e := c.engine
		e.mu.Lock()
		l := e.peers[1].link
		l.controls.Push(wire.Control{Kind: wire.Withdraw})
		l.block()
		send := c.startSend(1, 0, nil, false).handle()
		e.flushBlocked()
		e.mu.Unlock()
		return WaitAll(ctx, send, c.Isend[byte](1, 1, nil))
	}, WithSetting("devices", "shm"), WithSetting("eager_limit", "0")))
}
