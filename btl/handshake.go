package btl

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/internal/control"
	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/verbs"
)

// A handshake sets up a link. Both ends take the same steps, without the lock:
// they try each pair of devices in turn, and after every stage tell each other
// how it went, so that they give a pair up together.
type handshake struct {
	engine *engine
	conn   *control.Conn
	err    error // the connection's first failure, after which sending and receiving do nothing
}

func (h *handshake) send[T any](v T) {
	if h.err == nil {
		h.note(h.conn.Send(v))
	}
}

func (h *handshake) receive[T any]() (v T) {
	if h.err == nil {
		var err error
		v, _, err = h.conn.Receive[T]()
		h.note(err)
	}
	return v
}

func (h *handshake) note(err error) {
	if err != nil && h.err == nil {
		h.err = brokenConn{err}
	}
}

// giveUp frees a link that did not open. If the peer is gone, what it sent first is still delivered.
func (h *handshake) giveUp(l *link, err error) {
	e, p := h.engine, l.peer
	e.mu.Lock()
	reason := p.error(err)
	if h.err != nil && !e.left {
		e.drain(l)
	}
	e.mu.Unlock()
	l.shut(reason)
	e.mu.Lock()
	if h.err == nil {
		p.link = nil
	}
	e.mu.Unlock()
}

// try takes one pair of devices through every stage.
func (h *handshake) try(ctx context.Context, l *link) error {
	err := h.offer(l)
	if h.err != nil {
		return h.err
	}
	// An endpoint whose descriptors find no room fails the next stage. The connection is sound.
	theirs, files, receiveErr := h.conn.Receive[endpoint]()
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	if !reach.OutOfDescriptors(receiveErr) {
		h.note(receiveErr)
	}
	if err := cmp.Or(h.err, err, reported(theirs.Failure)); err != nil {
		return err
	}

	err = h.together(ctx, func(ctx context.Context) error {
		if receiveErr != nil {
			return receiveErr
		}
		if err := l.qp.Connect(ctx, verbs.Address{Bytes: theirs.Address, Files: files, PID: h.conn.PID}); err != nil {
			return err
		}
		return l.install(&theirs)
	})
	if err == nil && l.device.attributes.Pins {
		err = h.together(ctx, l.awaitProof)
	}
	if err == nil {
		err = l.engine.open(l)
	}
	return err
}

// offer makes this end of a link, and sends the peer its endpoint or the reason why there is none.
func (h *handshake) offer(l *link) error {
	mine, files, err := l.create()
	if err == nil {
		if err = h.conn.Send(mine, files...); !reach.OutOfDescriptors(err) {
			h.note(err)
			return err
		}
	}
	h.send(endpoint{Failure: err.Error()})
	return err
}

// together runs a stage at both ends, and fails at both if it does at either.
func (h *handshake) together(ctx context.Context, stage func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var failure string
	received := make(chan error)
	go func() {
		var err error
		if failure, _, err = h.conn.Receive[string](); err != nil || failure != "" {
			cancel()
		}
		received <- err
	}()
	err := stage(ctx)
	if err != nil {
		h.send(err.Error())
	} else {
		h.send("")
	}
	h.note(<-received)
	if errors.Is(err, context.Canceled) {
		return cmp.Or(h.err, reported(failure), err)
	}
	return cmp.Or(h.err, err, reported(failure))
}

func reported(failure string) error {
	if failure == "" {
		return nil
	}
	return fmt.Errorf("it reports: %s", failure)
}
