package btl

import (
	"context"
	"errors"
	"net"

	"github.com/gobtl/gobtl/btl/internal/roster"
	"github.com/gobtl/gobtl/internal/control"
)

// Links are made on first use, over a control connection that either rank may
// open. Apart from connect, the functions here run without the lock.

// A greeting is each end's first word on a connection that is to set up a link.
type greeting struct {
	Devices []deviceCard `json:",omitempty"`
	Loan    int          `json:",omitempty"`
	Crossed bool         `json:",omitempty"` // both ranks dialled, and the other connection stays
	Refusal string       `json:",omitempty"` // why there will be no link
}

// connect starts to set up a link, unless there is one or none is needed.
func (e *engine) connect(p *peer) {
	if p.dialling || p.linking || p.gone || p.rank == e.rank {
		return
	}
	p.dialling = true
	e.spawn(func() { e.setUp(p, func(ctx context.Context) error { return e.dial(ctx, p) }) })
}

// setUp runs one side of a handshake, and deals with its failure.
func (e *engine) setUp(p *peer, shake func(context.Context) error) {
	e.mu.Lock()
	ctx, cancel := e.whilePresent(p)
	defer cancel()
	e.connecting++
	e.mu.Unlock()

	err := shake(ctx)

	e.mu.Lock()
	defer e.mu.Unlock()
	e.connecting--
	switch _, broken := errors.AsType[brokenConn](err); {
	case err == nil || ctx.Err() != nil || p.gone:
	case errors.Is(err, control.ErrGone):
		e.roster.Unreachable(p.rank, err)
	case broken:
		e.sever(p, err)
	default:
		e.disown(p, err)
	}
}

// A brokenConn is the failure of a control connection during a handshake.
type brokenConn struct{ error }

func (b brokenConn) Unwrap() error { return b.error }

func (e *engine) dial(ctx context.Context, p *peer) error {
	conn, err := e.network.Dial(ctx, p.rank)
	if err != nil {
		return err
	}
	return e.converse(ctx, conn, func(h *handshake) error {
		h.send(roster.ToLink)
		h.send(e.greeting(conn))
		switch theirs := h.receive[greeting](); {
		case h.err != nil:
			return h.err
		case theirs.Crossed:
			return errCrossed
		case theirs.Refusal != "":
			return reported(theirs.Refusal)
		default:
			e.mu.Lock()
			p.linking = true
			e.mu.Unlock()
			return h.link(ctx, p, &theirs)
		}
	})
}

var errCrossed = errors.New("the other connection stays")

// acceptAll answers other ranks until the network is closed.
func (e *engine) acceptAll() {
	for {
		conn, err := e.network.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			e.log.Error().Err(err).Msg("cannot accept a rank's connection")
			continue
		}
		e.tasks.Go(func() { e.answer(conn) })
	}
}

func (e *engine) answer(conn *control.Conn) {
	stop := context.AfterFunc(e.ctx, func() { _ = conn.Close() })
	purpose, _, err := conn.Receive[roster.Purpose]()
	if !stop() || err != nil {
		_ = conn.Close()
		return
	}
	if purpose == roster.ToWatch {
		e.roster.Adopt(conn)
		return
	}
	e.mu.Lock()
	p := e.peer(conn.Rank)
	e.mu.Unlock()
	e.setUp(p, func(ctx context.Context) error {
		return e.converse(ctx, conn, func(h *handshake) error { return h.answer(ctx, p) })
	})
}

func (h *handshake) answer(ctx context.Context, p *peer) error {
	e := h.engine
	theirs := h.receive[greeting]()
	if h.err != nil {
		return h.err
	}
	e.mu.Lock()
	// When both ranks dial at once, the lower rank's connection stays.
	crossed, refusal, gone := p.linking || p.dialling && e.rank < p.rank, p.err, p.gone
	p.linking = p.linking || !crossed
	e.mu.Unlock()
	switch {
	case gone:
		h.send(greeting{Refusal: refusal.Cause.Error()})
		return refusal.Cause
	case crossed:
		h.send(greeting{Crossed: true})
		return errCrossed
	}
	h.send(e.greeting(h.conn))
	return h.link(ctx, p, &theirs)
}

// converse runs talk on a connection, which then goes to the roster, unless it has failed or is not needed.
func (e *engine) converse(ctx context.Context, conn *control.Conn, talk func(*handshake) error) error {
	h := &handshake{engine: e, conn: conn}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := talk(h)
	if stop() && h.err == nil && !errors.Is(err, errCrossed) {
		e.roster.Adopt(conn)
		return err
	}
	_ = conn.Close()
	return h.err
}
