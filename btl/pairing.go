package btl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gobtl/gobtl/internal/control"
)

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
		if h.err != nil || errors.Is(err, ErrClosed) { // the peer tries no other pair either
			return cmp.Or(h.err, err)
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

// warnOfFallback says, once, why a rank that has an adapter uses TCP.
func (e *engine) warnOfFallback(d *device, reason error) {
	if d.choice.Fallback && reason != nil {
		e.warnTCP.Do(func() { e.log.Warn().Err(reason).Msg("this host has an RDMA adapter, but messages go over TCP") })
	}
}
