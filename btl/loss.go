package btl

import (
	"context"
	"errors"
	"fmt"

	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/roster"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/reach"
)

// maxDrainPolls ends the draining of a lost peer's link while other peers keep the device busy.
const maxDrainPolls = 1 << 14

// onDeparture hears from the roster, without the lock.
func (e *engine) onDeparture(d roster.Departure) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := e.peer(d.Rank)
	if p.host == "" {
		p.host = d.Host
	}
	if d.Cause == "" {
		e.depart(p, errFinished)
	} else {
		e.depart(p, errors.New(d.Cause))
	}
	for _, stop := range p.stopLinking {
		stop()
	}
}

// onSevered hears from the roster, without the lock. A handshake with the peer
// runs to its end, since the peer would take a closed connection for a death.
func (e *engine) onSevered(rank int, cause string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.depart(e.peer(rank), reported(cause))
}

// whilePresent returns a context that ends when either rank has left the job.
func (e *engine) whilePresent(p *peer) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(e.ctx)
	p.stopLinking = append(p.stopLinking, cancel)
	return ctx, cancel
}

// onAlone hears from the roster, without the lock.
func (e *engine) onAlone() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, p := range e.known {
		if p.link != nil && p.err == nil && !e.left {
			e.drain(p.link) // word of its departure may be a step behind
		}
	}
	e.alone = true
	e.failWildcards()
}

// sever disowns a peer whose link or connection has broken. It first gives the
// roster time to report a departure, which says more than the breakage does.
func (e *engine) sever(p *peer, cause error) {
	ctx, cancel := e.whilePresent(p)
	e.spawn(func() {
		defer cancel()
		_ = reach.Pause(ctx, roster.NewsDelay)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.disown(p, cause)
	})
}

// disown loses a peer that may still run, and tells it so.
func (e *engine) disown(p *peer, cause error) {
	if !p.gone && !e.left {
		e.depart(p, cause)
		e.roster.Sever(p.rank, cause)
	}
}

// depart delivers what a peer has sent, and ends everything that depends on it.
func (e *engine) depart(p *peer, cause error) {
	if p.gone || e.left {
		return
	}
	l := p.link
	if l != nil {
		e.drain(l)
	}
	p.gone = true
	err := p.error(cause)
	if p.err == nil && !errors.Is(cause, errFinished) {
		e.log.Info().Err(err).Msg("a rank is lost")
		e.deaths = append(e.deaths, err)
	}
	e.silence(p, err)
	for p.waiting.Len() > 0 {
		p.waiting.Pop()
	}
	if l != nil {
		if l.err == nil {
			l.err = err
		}
		l.deafen()
		if l.open {
			e.spawn(func() { l.shut(err) })
		}
	}
	e.nudge()
}

// drain handles all that has arrived on a link.
func (e *engine) drain(l *link) {
	e.arm() // so that a poll looks at every queue pair
	for range maxDrainPolls {
		moved := l.device.poll()
		if l.polled {
			if h := l.in.Peek(); h != 0 {
				l.readRing(h, readBurst, nil)
				moved = true
			}
		}
		if !moved {
			break
		}
	}
	e.nudge()
}

// silence records that a peer will send and receive no more messages. Transfers that have begun go on.
func (e *engine) silence(p *peer, err *PeerError) {
	if p.err != nil {
		return
	}
	p.err = err
	e.stopped++
	p.failWaiting(err)
	e.failReceives(func(r *request) error {
		if int(r.receive.Pattern.Source) == p.rank {
			return err
		}
		return nil
	})
	e.failWildcards()
}

// failWaiting ends the sends in the peer's queue.
func (p *peer) failWaiting(err error) {
	for i := range p.waiting.Len() {
		if send := p.waiting.At(i).send; send.request != nil && !send.finished() {
			send.request.failSend(err)
		}
	}
}

// silence returns why no message from the peer can come in a context, or nil.
func (p *peer) silence(context wire.Context) error {
	if err := p.quit[context]; err != nil {
		return err
	}
	if p.err != nil {
		return p.err
	}
	return nil
}

// onQuit handles a peer's word that it has abandoned a Comm.
func (e *engine) onQuit(p *peer, c *wire.Control) {
	if p.quit == nil {
		p.quit = map[wire.Context]*PeerError{}
	}
	err := e.blamed(p, c)
	p.quit[c.Context] = err
	e.failReceives(func(r *request) error {
		if pattern := r.receive.Pattern; int(pattern.Source) == p.rank && pattern.Context == c.Context {
			return err
		}
		return nil
	})
	e.quits++
	e.failWildcards()
}

// blame returns the rank whose end keeps this one from receiving in a context.
func (e *engine) blame(context wire.Context) int {
	if c := e.abandoned[context]; c != nil {
		if lost, ok := errors.AsType[*PeerError](c.closed); ok && !errors.Is(lost, errAbandoned) {
			return lost.Rank
		}
	} else if e.closing {
		return e.rank
	}
	return wire.NoBlame
}

// blamed is the error for a peer's Refuse or Quit.
func (e *engine) blamed(p *peer, c *wire.Control) *PeerError {
	switch rank := c.Blame(); {
	case rank == p.rank:
		return p.error(errFinished)
	case rank < 0 || rank >= e.size:
		return p.error(errAbandoned)
	case e.peer(rank).err != nil:
		return e.peer(rank).err
	default:
		return e.peer(rank).error(fmt.Errorf("rank %d waited for it in vain", p.rank))
	}
}

// failReceives ends each waiting receive and probe for which verdict returns an error.
func (e *engine) failReceives(verdict func(*request) error) {
	for _, r := range append(e.posted.All(), e.probes...) {
		if err := verdict(r); err != nil {
			e.cancel(r, err)
		}
	}
}

// failWildcards ends the waiting wildcards that a death, or the end of the last other rank, concerns.
func (e *engine) failWildcards() {
	verdicts := map[*Comm]error{}
	e.failReceives(func(r *request) error {
		if r.receive.Pattern.Source != match.Any {
			return nil
		}
		if _, judged := verdicts[r.comm]; !judged {
			verdicts[r.comm] = r.comm.wildcardError()
		}
		return verdicts[r.comm]
	})
}

// wildcardsMayFail is the quick part of wildcardError.
func (c *Comm) wildcardsMayFail() bool {
	e := c.engine
	return c.deathsSeen < len(e.deaths) || e.alone || e.stopped+e.quits >= c.size-1
}

// failWildcard ends a new wildcard receive that would wait in vain, and reports whether it is dealt with.
func (c *Comm) failWildcard(r *request) bool {
	err := c.wildcardError()
	if err != nil {
		r.failAtOnce(err)
	}
	return err != nil
}

// wildcardError returns each member's death once, and then an error for good when no other member runs.
func (c *Comm) wildcardError() error {
	e := c.engine
	for c.deathsSeen < len(e.deaths) {
		death := e.deaths[c.deathsSeen]
		c.deathsSeen++
		if _, isMember := c.rankOf(death.Rank); isMember {
			return death
		}
	}
	if c.size == 1 || !c.wildcardsMayFail() {
		return nil
	}
	for rank := range c.size {
		jobRank, _ := c.member(rank)
		if p := e.peers[jobRank]; !e.alone && rank != c.rank && (p == nil || p.silence(c.context) == nil) {
			return nil
		}
	}
	return &PeerError{Rank: AnySource, Cause: errAlone}
}
