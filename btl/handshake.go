package btl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/control"
	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// proofLimit is how long a pair of ports has to show that they reach each other.
const proofLimit = 3 * time.Second

// A handshake sets up a link. Both ends take the same steps, without the lock:
// they try each pair of devices in turn, and after every stage tell each other
// how it went, so that they give a pair up together.
type handshake struct {
	engine *engine
	conn   *control.Conn
	err    error // the connection's first failure, after which sending and receiving do nothing
}

// A deviceCard tells the peer what it must know of a device. The two may differ in kind and settings.
type deviceCard struct {
	Name       string
	Fabric     string
	HostOnly   bool
	Locator    []byte
	MTU        int
	MaxPayload int
	MaxWrite   int
	Rings      bool
}

// An endpoint describes one end of a queue pair.
type endpoint struct {
	Address []byte
	Credits int
	Board   verbs.Remote
	Ring    *wire.Control `json:",omitempty"`
	Failure string        `json:",omitempty"`
}

func (h *handshake) send[T any](v T, files ...*os.File) {
	if h.err == nil {
		h.note(h.conn.Send(v, files...))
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

func (e *engine) greeting(conn *control.Conn) greeting {
	g := greeting{Loan: e.firstLoan()}
	for _, d := range e.devicesFor(conn) {
		g.Devices = append(g.Devices, d.card())
	}
	return g
}

func (e *engine) devicesFor(conn *control.Conn) (usable []*device) {
	for _, d := range e.devices {
		if conn.Local || !d.choice.HostOnly {
			usable = append(usable, d)
		}
	}
	return usable
}

func (d *device) card() deviceCard {
	return deviceCard{
		Name: d.name, Fabric: d.attributes.Fabric, HostOnly: d.choice.HostOnly, Locator: d.attributes.Locator,
		MTU: d.choice.Settings.MTU, MaxPayload: d.plan.maxPayload, MaxWrite: d.plan.pieceSize,
		Rings: d.choice.Settings.UseEagerRDMA && d.attributes.Immediate,
	}
}

// link tries the pairs of devices in the lower rank's order of preference, and opens the first that works.
func (h *handshake) link(ctx context.Context, p *peer, theirs *greeting) error {
	e := h.engine
	e.mu.Lock()
	p.host = h.conn.Host
	e.mu.Unlock()

	mine := e.devicesFor(h.conn)
	var failures []error
	for n := range len(mine) * len(theirs.Devices) {
		d, far := mine[n%len(mine)], theirs.Devices[n/len(mine)]
		if e.rank < p.rank {
			d, far = mine[n/len(theirs.Devices)], theirs.Devices[n%len(theirs.Devices)]
		}
		if far.Fabric != d.attributes.Fabric || far.HostOnly != d.choice.HostOnly {
			continue
		}
		l := e.newLink(p, d, far, theirs.Loan)
		err := h.try(ctx, l)
		if err == nil {
			e.warnOfFallback(d, errors.Join(failures...))
			return nil
		}
		h.giveUp(l, err)
		if h.err != nil {
			return h.err
		}
		e.log.Info().Err(err).Int("peer", p.rank).Msgf("cannot connect %s to %s", d.name, far.Name)
		failures = append(failures, fmt.Errorf("%s to its %s: %w", d.name, far.Name, err))
	}
	if len(failures) > 0 {
		return fmt.Errorf("cannot connect: %w", errors.Join(failures...))
	}
	return fmt.Errorf("no device reaches it: this rank has [%s] and it has [%s]; check GOBTL_DEVICES",
		cardNames(e.greeting(h.conn).Devices), cardNames(theirs.Devices))
}

func cardNames(cards []deviceCard) string {
	var names []string
	for _, card := range cards {
		names = append(names, card.Name)
	}
	return strings.Join(names, ", ")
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

// try takes one pair of devices through every stage.
func (h *handshake) try(ctx context.Context, l *link) error {
	mine, files, err := l.create()
	if err != nil {
		mine = endpoint{Failure: err.Error()}
	}
	h.send(mine, files...)
	if h.err != nil {
		return h.err
	}
	theirs, files, receiveErr := h.conn.Receive[endpoint]()
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	h.note(receiveErr)
	if err := cmp.Or(h.err, err, reported(theirs.Failure)); err != nil {
		return err
	}

	err = h.together(ctx, func(ctx context.Context) error {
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

// create makes this end's queue pair, with its receives posted.
func (l *link) create() (mine endpoint, files []*os.File, err error) {
	e, d, s := l.engine, l.device, &l.device.choice.Settings
	if err := d.prepare(e); err != nil {
		return mine, nil, err
	}
	qp, err := d.sizer.NewQP(verbs.QPConfig{
		Capacity: verbs.Capacity{SendDepth: s.MaxSendWR, RecvDepth: d.plan.receives, Gather: s.MaxSGE, Inline: s.MaxInlineData},
		Tag:      l.tag, MTU: min(s.MTU, l.far.MTU), Shared: d.sharedQueue, Peer: l.far.Locator, Initiator: e.rank < l.peer.rank,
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

// open lets a link send. It is called without the lock.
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

// warnOfFallback says, once, why a rank that has an adapter uses TCP.
func (e *engine) warnOfFallback(d *device, reason error) {
	if d.choice.Fallback && reason != nil {
		e.warnTCP.Do(func() { e.log.Warn().Err(reason).Msg("this host has an RDMA adapter, but messages go over TCP") })
	}
}
