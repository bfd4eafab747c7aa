package btl

import (
	"context"
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/internal/mem"
)

var errConcurrent = errors.New("gobtl: a collective is running on this Comm already; give each goroutine a Comm of its own with Dup")

// A Collective is what package coll builds on: the ranks of a Comm in a second
// message space, which the program's receives never match. Its tag MaxTag belongs to Split.
type Collective struct {
	*Comm
	scratch []uint64

	// Guarded by the engine's lock.
	running bool
	failure error
}

// Collective runs one collective operation, which every rank must start in the
// same order. steps leaves no request pending. If it fails, so do the ranks that
// wait for this one, and all later collectives on the Comm.
func (c *Comm) Collective(steps func(*Collective) error) error {
	if err := c.enterCollective(); err != nil {
		return err
	}
	err := errUnwound
	defer func() { c.leaveCollective(err) }()
	err = steps(c.collective)
	return err
}

func (c *Comm) enterCollective() (err error) {
	c.engine.mu.Lock()
	switch {
	case c.collective == nil || c.collective.running:
		err = errConcurrent
	case c.collective.failure != nil:
		err = fmt.Errorf("gobtl: an earlier collective on this Comm failed: %w", c.collective.failure)
	default:
		c.collective.running = true
	}
	c.engine.mu.Unlock()
	return err
}

func (c *Comm) leaveCollective(failure error) {
	c.engine.mu.Lock()
	if c.collective.running = false; failure != nil {
		c.collective.failure = failure
		c.collective.abandon(failure)
		c.engine.nudge()
	}
	c.engine.mu.Unlock()
}

// SendRecvFunc is SendRecv with AnyTag, for a reply that is only to be read. If
// that has the same tag and exactly the length of spare, use is called with it,
// once out is free. It may still lie where it arrived, which saves a copy; use
// must then be brief, and must neither keep it nor call the Comm.
func (c *Collective) SendRecvFunc(ctx context.Context, to, tag int, out []byte, from int, spare []byte, use func([]byte)) (Status, error) {
	if ctx.Err() == nil {
		sent, used := c.sendRecvExpress(to, tag, out, from, len(spare), use)
		if used {
			return Status{Source: from, Tag: tag, Count: len(spare), Bytes: len(spare)}, nil
		} else if sent {
			to = NoRank
		}
	}
	status, err := c.SendRecv(ctx, to, tag, out, from, AnyTag, spare)
	if err == nil && status.Tag == tag && status.Bytes == len(spare) {
		use(spare)
	}
	return status, err
}

func (c *Collective) sendRecvExpress(to, tag int, out []byte, from, size int, use func([]byte)) (sent, used bool) {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	if !c.sendExpress(to, tag, out) {
		return false, false
	}
	l, h := c.awaitExpress(from, tag, size)
	if l == nil || h.Length() != size {
		return true, false
	}
	record := l.in.Record(h)
	use(record[:size])
	l.passExpress(h, record)
	return true, true
}

// Scratch returns n elements, with any contents, that are the operation's until
// it ends or calls Scratch again. T holds no pointers.
func (c *Collective) Scratch[T any](n int) ([]T, error) {
	if err := checkElement[T](); err != nil {
		return nil, err
	}
	if words := (n*mem.SizeOf[T]() + 7) / 8; words > len(c.scratch) {
		c.scratch = make([]uint64, words)
	}
	return mem.Slice[T](mem.Bytes(c.scratch), n), nil
}
