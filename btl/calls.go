package btl

import (
	"cmp"
	"context"
	"math/bits"

	"github.com/gobtl/gobtl/internal/mem"
)

// Send sends buf to a rank, and returns when buf may be used again. That may be
// before the message is received, or only after.
//
// If ctx ends first, the message may still arrive, whole and as it was: one that
// the receiver has heard of is copied for that. Once the receiver has asked for
// it, the call ends only with the transfer or the receiver's loss.
func (c *Comm) Send[T any](ctx context.Context, to, tag int, buf []T) error {
	if err := checkElement[T](); err != nil {
		return err
	}
	return c.send(ctx, to, tag, mem.Bytes(buf))
}

// Recv waits for a message from a rank, or AnySource, with a tag, or AnyTag, and
// stores it in buf. A message that does not fit is ErrTruncated.
//
// If ctx ends first, no message is lost. Once the sender has been given buf, the
// call ends only with the transfer or the sender's loss.
func (c *Comm) Recv[T any](ctx context.Context, from, tag int, buf []T) (Status, error) {
	if err := checkElement[T](); err != nil {
		return Status{}, err
	}
	return c.receive(ctx, from, tag, mem.Bytes(buf), mem.SizeOf[T](), nil)
}

// RecvAlloc is Recv for a message of unknown size, which it returns in a new slice.
func (c *Comm) RecvAlloc[T any](ctx context.Context, from, tag int) ([]T, Status, error) {
	if err := checkElement[T](); err != nil {
		return nil, Status{}, err
	}
	var buf []T
	element := mem.SizeOf[T]()
	status, err := c.receive(ctx, from, tag, nil, element, &unsized{allocate: func(bytes int) []byte {
		if element > 0 {
			buf = make([]T, (bytes+element-1)/element)
		}
		return mem.Bytes(buf)
	}})
	if err != nil && status.Bytes == 0 {
		return nil, status, err
	}
	return buf, status, err
}

// SendRecv sends and receives at once, so that ranks which all call it cannot
// deadlock. The two buffers must not overlap.
func (c *Comm) SendRecv[S, R any](ctx context.Context, to, sendTag int, send []S, from, recvTag int, recv []R) (Status, error) {
	if err := cmp.Or(checkElement[S](), checkElement[R](), c.checkSend(to, sendTag), c.checkReceive(from, recvTag)); err != nil {
		return Status{}, err
	}
	return c.exchange(ctx, to, sendTag, mem.Bytes(send), from, recvTag, mem.Bytes(recv), mem.SizeOf[R]())
}

// Probe waits for a message that Recv would match, and describes it without receiving it.
func (c *Comm) Probe(ctx context.Context, from, tag int) (Status, error) {
	return c.receive(ctx, from, tag, nil, 1, &probe)
}

// Isend starts a Send. Nothing may write to buf until the request is complete.
// Errors come from waiting.
func (c *Comm) Isend[T any](to, tag int, buf []T) Request {
	if err := checkElement[T](); err != nil {
		return c.failedRequest(err)
	}
	e, data, handle := c.engine, mem.Bytes(buf), Request{request: &sentAtOnce}
	e.mu.Lock()
	if len(data) >= mappedFrom || !c.sendExpress(to, tag, data) {
		if r := c.startSend(to, tag, data, true); r != nil {
			handle = r.handle()
			e.delegate()
		}
	}
	e.mu.Unlock()
	return handle
}

// Irecv starts a Recv. Nothing may use buf until the request is complete.
// Errors come from waiting.
func (c *Comm) Irecv[T any](from, tag int, buf []T) Request {
	if err := checkElement[T](); err != nil {
		return c.failedRequest(err)
	}
	e := c.engine
	e.mu.Lock()
	r := c.postExpress(from, tag, mem.Bytes(buf), mem.SizeOf[T]())
	if r == nil {
		r = c.startReceive(from, tag, mem.Bytes(buf), mem.SizeOf[T](), nil)
		e.delegate()
	}
	handle := r.handle()
	e.mu.Unlock()
	return handle
}

func (c *Comm) send(ctx context.Context, to, tag int, data []byte) (err error) {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	e := c.engine
	e.mu.Lock()
	if len(data) >= mappedFrom || !c.sendExpress(to, tag, data) {
		if r := c.startSend(to, tag, data, false); r != nil {
			_, err = e.finish(ctx, r)
		}
	}
	e.mu.Unlock()
	return err
}

func (c *Comm) receive(ctx context.Context, from, tag int, buf []byte, element int, kind *unsized) (Status, error) {
	if ctx.Err() != nil {
		return Status{}, interrupted(ctx)
	}
	e := c.engine
	e.mu.Lock()
	status, err := c.receiveLocked(ctx, from, tag, buf, element, kind)
	e.mu.Unlock()
	return status, err
}

func (c *Comm) receiveLocked(ctx context.Context, from, tag int, buf []byte, element int, kind *unsized) (Status, error) {
	if kind == nil {
		if l, h := c.awaitExpress(from, tag, len(buf)); l != nil && divides(element, h.Length()) {
			record := l.in.Record(h)
			copyPayload(buf[:h.Length()], record)
			l.passExpress(h, record)
			return Status{Source: from, Tag: int(h.Tag()), Count: h.Length() >> bits.TrailingZeros(uint(element)), Bytes: h.Length()}, nil
		}
	}
	return c.engine.finish(ctx, c.startReceive(from, tag, buf, element, kind))
}

func (c *Comm) exchange(ctx context.Context, to, sendTag int, data []byte, from, recvTag int, buf []byte, element int) (Status, error) {
	if ctx.Err() != nil {
		return Status{}, interrupted(ctx)
	}
	if overlap(data, buf) && to != NoRank && from != NoRank {
		return Status{}, errOverlap
	}
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	var send *request
	if len(data) >= mappedFrom || !c.sendExpress(to, sendTag, data) {
		send = c.startSend(to, sendTag, data, false)
	}
	if send == nil {
		return c.receiveLocked(ctx, from, recvTag, buf, element, nil)
	}
	receive := c.startReceive(from, recvTag, buf, element, nil)
	// Whichever fails first gives up the other, which might otherwise wait for ever.
	both := [...]Request{send.handle(), receive.handle()}
	if first, err := e.await(ctx, both[:], nil); err == nil && both[first].request.failure != nil {
		e.cancel(both[1-first].request, both[first].request.failure)
	}
	status, err := e.finish(ctx, receive)
	_, sendErr := e.finish(ctx, send)
	return status, cmp.Or(err, sendErr)
}

func (c *Comm) failedRequest(err error) Request {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	return c.newRequest().failAtOnce(err).handle()
}

func overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 && mem.Address(a) < mem.Address(b)+uintptr(len(b)) && mem.Address(b) < mem.Address(a)+uintptr(len(a))
}
