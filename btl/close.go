package btl

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gobtl/gobtl/btl/internal/wire"
)

// Close ends this rank's part in the job. It fails pending receives with
// ErrClosed, and waits until each send is delivered or reports that it cannot
// be. It then answers its peers until all ranks have closed, one is lost, or
// ctx ends.
//
// On a Comm from Dup or Split, Close ends only that Comm's receives, and does not wait.
func (c *Comm) Close(ctx context.Context) error {
	e := c.engine
	e.mu.Lock()
	if c != e.world || e.closing {
		if c.closedError() == nil {
			c.abandon(ErrClosed)
			if c.collective != nil {
				c.collective.abandon(ErrClosed)
			}
			e.nudge()
		}
		e.mu.Unlock()
		return nil
	}
	err := e.deliver(ctx)
	e.mu.Unlock()

	if ctx.Err() == nil {
		e.roster.Closed()
		select {
		case <-e.roster.Over():
		case <-ctx.Done():
		}
	}
	return errors.Join(err, e.leave(nil))
}

func (c *Comm) closedError() error {
	if c.closed == nil && c.engine.closing {
		return ErrClosed
	}
	return c.closed
}

// stopReceiving fails the receives and refuses the messages of the contexts that have ended.
func (e *engine) stopReceiving() {
	e.failReceives(func(r *request) error { return r.comm.closedError() })
	for r := range e.transfers.All() {
		if err := r.comm.closedError(); r.stage == confirming && err != nil {
			e.cancel(r, err)
		}
	}
	for m := range e.unexpected.All() {
		if e.closing || e.abandoned[m.entry.Key.Context] != nil {
			e.refuse(m)
		}
	}
}

// abandon ends a Comm, and tells those who may wait for this rank there.
func (c *Comm) abandon(reason error) {
	e := c.engine
	if c.closedError() != nil {
		return
	}
	c.closed, e.abandoned[c.context] = reason, c
	e.stopReceiving()
	for _, p := range e.known {
		if p.link != nil && p.link.open {
			c.sendQuit(p)
		}
	}
}

func (c *Comm) sendQuit(p *peer) {
	if rank, isMember := c.rankOf(p.rank); isMember && !p.gone {
		quit := &wire.Control{Kind: wire.Quit}
		_, quit.Context = c.member(rank)
		quit.SetBlame(c.engine.blame(c.context))
		c.engine.enqueue(p, outgoing{notice: quit})
	}
}

func (e *engine) sayGoodbye(p *peer) {
	e.enqueue(p, outgoing{notice: &wire.Control{Kind: wire.Goodbye}})
}

func (p *peer) isLinked() bool { return p.link != nil && p.link.open && !p.gone }

// deliver stops new work, and waits until the peers have all that was sent to them.
func (e *engine) deliver(ctx context.Context) error {
	e.closing = true
	e.stopReceiving()
	for _, p := range e.known {
		if p.isLinked() {
			e.sayGoodbye(p)
		}
	}
	err := e.awaitUntil(ctx, func() bool {
		return e.transfers.Len() == 0 && !slices.ContainsFunc(e.known, func(p *peer) bool { return p.waiting.Len() > 0 })
	})
	if err != nil {
		return e.undelivered(ctx)
	}
	linked := slices.DeleteFunc(slices.Clone(e.known), func(p *peer) bool { return !p.isLinked() })
	for _, p := range linked {
		p.link.ping()
	}
	err = e.awaitUntil(ctx, func() bool {
		linked = slices.DeleteFunc(linked, func(p *peer) bool {
			p.unconfirmed = p.unconfirmed && p.link.pongs < p.link.pings
			return p.gone || p.link.pongs == p.link.pings
		})
		return len(linked) == 0
	})
	if err != nil {
		return e.undelivered(ctx)
	}
	for _, p := range e.known {
		// A rank that finished had all that it wanted. The program may also know of the failure already.
		if lost := p.gone && p.unconfirmed && !errors.Is(p.err, errFinished); (lost || p.undelivered) && !p.reported {
			var cause error = p.error(errors.New("no receive took it"))
			if p.err != nil {
				cause = p.err
			}
			err = errors.Join(err, fmt.Errorf("gobtl: close: a message to rank %d may not have been delivered: %w", p.rank, cause))
		}
	}
	return err
}

func (e *engine) undelivered(ctx context.Context) error {
	return fmt.Errorf("gobtl: close: not every send is known to be delivered: %w%s", interrupted(ctx), e.summary())
}

// leave frees everything. Unless cause is nil, the peers see a loss. It is called without the lock.
func (e *engine) leave(cause error) error {
	e.mu.Lock()
	if e.left {
		e.mu.Unlock()
		return nil
	}
	e.closing, e.left = true, true
	e.stir()
	e.stopReceiving()
	var links []*link
	for _, p := range e.known {
		p.failWaiting(ErrClosed)
		if p.link != nil && p.link.open {
			links = append(links, p.link)
			if p.link.err == nil {
				p.link.err = ErrClosed
			}
		}
	}
	e.mu.Unlock()

	e.stop()
	e.sleeper.Close()
	err := e.network.Close()
	e.tasks.Wait()
	e.roster.Leave(cause)
	for _, l := range links {
		l.shut(ErrClosed)
	}
	if e.settings.Stats {
		e.printStats()
	}
	e.spinner.Close()
	return errors.Join(err, e.closeDevices(), e.exchange.Close())
}

func (e *engine) closeDevices() (err error) {
	for _, d := range e.devices {
		err = errors.Join(err, d.close())
	}
	return err
}
