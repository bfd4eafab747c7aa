package btl

import (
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
}

// Collective runs one collective operation, which every rank must start in the
// same order. steps leaves no request pending. If it fails, so do the ranks that
// wait for this one, and all later collectives on the Comm.
func (c *Comm) Collective(steps func(*Collective) error) error {
	if c.collective == nil || !c.collectives.CompareAndSwap(false, true) {
		return errConcurrent
	}
	defer c.collectives.Store(false)
	if c.failedCollective != nil {
		return fmt.Errorf("gobtl: an earlier collective on this Comm failed: %w", c.failedCollective)
	}
	err := steps(c.collective)
	if err != nil {
		c.failedCollective = err
		c.engine.mu.Lock()
		defer c.engine.mu.Unlock()
		c.collective.abandon(err)
		c.engine.nudge()
	}
	return err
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
