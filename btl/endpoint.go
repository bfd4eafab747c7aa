package btl

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// These are the stages of a link's set-up at one end. They are called without the lock.

// proofLimit is how long a pair of ports has to show that they reach each other.
const proofLimit = 3 * time.Second

// An endpoint describes one end of a queue pair.
type endpoint struct {
	Address []byte
	Credits int
	Board   verbs.Remote
	Ring    *wire.Control `json:",omitempty"`
	Failure string        `json:",omitempty"`
}

func (e *engine) newLink(p *peer, d *device, far deviceCard, loan int) *link {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := &link{
		engine: e, peer: p, device: d, far: far, tag: d.newTag(), proof: make(chan error, 1),
		maxPayload: min(d.plan.maxPayload, max(far.MaxPayload, minPayload)), usesRings: far.Rings && d.card().Rings,
		borrowed: loan, lent: e.firstLoan(), untilRing: max(d.choice.Settings.EagerRDMAThreshold, 1),
	}
	l.eagerLimit = min(eagerLimit(d.choice.Settings.EagerLimit), l.maxPayload)
	l.announcements = map[wire.ID]*message{}
	return l
}

// create makes this end's queue pair, with its receives posted.
func (l *link) create() (mine endpoint, files []*os.File, err error) {
	e, d, s := l.engine, l.device, &l.device.choice.Settings
	if err := d.prepare(e); err != nil {
		return mine, nil, err
	}
	qp, err := d.sizer.NewQP(verbs.QPConfig{
		SendDepth: s.MaxSendWR, RecvDepth: d.plan.receives, Gather: s.MaxSGE, Inline: s.MaxInlineData,
		Tag: l.tag, MTU: min(s.MTU, l.far.MTU), Shared: d.sharedQueue, Peer: l.far.Locator, Initiator: e.rank < l.peer.rank,
	})
	if err != nil {
		return mine, nil, err
	}
	l.qp, l.receives = qp, d.shared
	if d.plan.shared {
		mine.Credits = max(min(d.shared.count, sharedCredits), minReceives)
	} else {
		if l.receives, err = d.newReceivePool(qp, min(qp.Granted().RecvDepth, d.plan.receives)); err != nil {
			return mine, nil, err
		}
		mine.Credits = l.receives.count
	}
	l.grantAt = max(mine.Credits/2, 2)
	if _, ok := qp.(verbs.Direct); ok {
		if l.board, err = d.alloc(mem.SizeOf[board]()); err != nil {
			return mine, nil, err
		}
		mine.Board = l.board.Start
	}

	e.mu.Lock()
	if !d.plan.shared {
		err = l.receives.repost()
	}
	ringNow := (d.ringForAll || s.EagerRDMAThreshold == 0) && l.reserveRing()
	e.mu.Unlock()
	if ringNow {
		mine.Ring = l.makeRing()
	}
	address := qp.Address()
	mine.Address = address.Bytes
	return mine, address.Files, err
}

// install readies a connected link to receive, since the peer may open its end first.
func (l *link) install(theirs *endpoint) error {
	e := l.engine
	if direct, ok := l.qp.(verbs.Direct); ok {
		if err := l.meet(direct, theirs.Board); err != nil {
			return err
		}
	}
	granted := l.qp.Granted()
	e.mu.Lock()
	defer e.mu.Unlock()
	l.granted, l.credits = granted, theirs.Credits
	// A device may grant inline space that was not wanted, but 0 means none.
	if l.device.choice.Settings.MaxInlineData != 0 {
		l.inline = granted.Inline
	}
	if theirs.Ring != nil {
		if !l.onRingOffer(theirs.Ring) {
			return fmt.Errorf("the peer offers a ring of %d bytes", theirs.Ring.Length)
		}
		l.writeToRing()
	}
	if l.in.Active() {
		l.onRingStart()
	}
	l.peer.link = l
	l.device.attach(l)
	e.nudge()
	return nil
}

// awaitProof writes nothing to the peer. The completion needs an answer from
// the peer's adapter, but none from its process, which may be stopped.
func (l *link) awaitProof(ctx context.Context) error {
	e := l.engine
	e.mu.Lock()
	l.submit(verbs.Work{Op: verbs.OpWrite, Signal: true}, pendingWork{})
	e.nudge()
	e.mu.Unlock()
	select {
	case err := <-l.proof:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(proofLimit):
	}
	e.mu.Lock()
	if !e.left {
		e.drain(l) // it may be this process that was stopped
	}
	l.prove(fmt.Errorf("no answer within %v: the ports do not reach each other", proofLimit))
	e.mu.Unlock()
	return <-l.proof
}

// prove gives the outcome of the proof, unless there is one.
func (l *link) prove(err error) {
	select {
	case l.proof <- err:
	default:
	}
}

// open lets a link send.
func (e *engine) open(l *link) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := l.peer
	if p.gone || e.left {
		return ErrClosed
	}
	l.open, l.device.granted = true, l.granted
	l.device.granted.Inline = l.inline
	if l.err != nil {
		e.sever(p, l.err)
	}
	e.log.Debug().Int("peer", p.rank).Str("device", l.device.name).Int("mtu", l.granted.MTU).Int("max_inline_data", l.inline).
		Int("eager_limit", l.eagerLimit).Int("credits", l.credits).Bool("ring", l.out.Active()).Msg("connected")
	for _, c := range e.abandoned {
		c.sendQuit(p)
	}
	if e.closing {
		e.sayGoodbye(p)
	}
	l.block()
	e.nudge()
	return nil
}
