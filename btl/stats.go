package btl

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
)

// Stats counts what one device has carried. With GOBTL_STATS=1, Close prints them as JSON.
type Stats struct {
	Rank          int        `json:"rank"`
	Host          string     `json:"host"`
	Device        string     `json:"device"`
	MTU           int        `json:"mtu"`             // as the latest queue pair reports it
	MaxInlineData int        `json:"max_inline_data"` // likewise
	Sent          Sent       `json:"sent"`
	Work          WorkCounts `json:"work"`
}

// Sent divides the messages to other ranks by the path that they took.
type Sent struct {
	EagerRDMA  int `json:"eager_rdma"`
	SendRecv   int `json:"send_recv"`
	Rendezvous int `json:"rendezvous"`
	Inline     int `json:"inline"` // of the first two, those that needed no staging buffer
}

// WorkCounts is what those messages, and the ones received, cost the device.
type WorkCounts struct {
	Posted        int `json:"posted"` // work requests; a store into a neighbour's ring needs none
	Completions   int `json:"completions"`
	Registrations int `json:"registrations"` // of the program's buffers
}

// Stats returns this rank's figures for each device that has had a connection,
// or for the first device if none has.
func (c *Comm) Stats() []Stats {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []Stats
	for _, d := range e.devices {
		if d.granted.MTU != 0 {
			all = append(all, e.statsOf(d))
		}
	}
	if all == nil {
		all = append(all, e.statsOf(e.devices[0]))
	}
	return all
}

func (e *engine) statsOf(d *device) Stats {
	s := Stats{Rank: e.rank, Host: e.network.Host(), Device: d.name, MTU: d.granted.MTU, MaxInlineData: d.granted.Inline, Sent: d.sent, Work: d.work}
	s.Sent.EagerRDMA += d.stored
	s.Sent.Inline += d.stored
	s.Work.Registrations = d.cache.Registrations()
	return s
}

func (e *engine) printStats() {
	for _, s := range e.world.Stats() {
		_ = json.NewEncoder(os.Stderr).Encode(s)
	}
}

// A Route describes the connection to one peer.
type Route struct {
	Host, PeerHost     string
	Device, PeerDevice string
	Entry              string // the INI entry that matched this end's device, if any
	Model              bool   // the device only stands in for an adapter
	MTU                int
	MaxInlineData      int
	EagerLimit         int
	EagerRDMA          bool    // both ends allow it
	DataRate           float64 // of this end's port, in Gb/s; 0 if it has none
}

// Route connects to another rank, if that has not happened yet, and describes the connection.
func (c *Comm) Route(ctx context.Context, rank int) (Route, error) {
	if uint(rank) >= uint(c.size) || rank == c.rank {
		return Route{}, fmt.Errorf("gobtl: route to %s: want another rank from 0 to %d", nameRank(rank), c.size-1)
	}
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	jobRank, _ := c.member(rank)
	p := e.peer(jobRank)
	e.connect(p)
	if e.awaitUntil(ctx, func() bool { return p.link != nil && p.link.open || p.gone || e.closing }) != nil {
		return Route{}, fmt.Errorf("gobtl: connect to rank %d: %w", rank, interrupted(ctx))
	}
	l := p.link
	switch {
	case e.closing:
		return Route{}, ErrClosed
	case l == nil || !l.open:
		return Route{}, p.err
	}
	choice := &l.device.choice
	return Route{
		Host: e.network.Host(), PeerHost: p.host, Device: l.device.name, PeerDevice: l.far.Name,
		Entry: choice.Settings.Entry, Model: choice.Model, MTU: l.granted.MTU, MaxInlineData: l.inline,
		EagerLimit: max(l.eagerLimit, 0), EagerRDMA: l.usesRings, DataRate: choice.Port.DataRate(),
	}, nil
}
