package btl

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/btl/internal/idle"
	"github.com/gobtl/gobtl/btl/internal/match"
	"github.com/gobtl/gobtl/btl/internal/roster"
	"github.com/gobtl/gobtl/btl/internal/wire"
	"github.com/gobtl/gobtl/internal/control"
	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

// An engine is one rank's protocol state, shared by all its Comms.
//
// One lock guards it, with every peer, link, device and request. Unexported
// methods expect that lock to be held, unless they say otherwise. It is not
// held across a large copy, a registration or a sleep.
type engine struct {
	mu idle.Lock

	// Matching.
	posted     match.Posted[request]
	unexpected match.Unexpected[message]
	probes     []*request
	requests   store.Spares[request]
	messages   [messageClasses]store.Spares[message]
	pool       int // bytes of the unexpected limit that are not lent to anyone
	selfLoan   int // bytes of it that are left for messages from this rank

	// Rendezvous.
	transfers store.Table[wire.ID, request]
	offers    store.Table[wire.ID, piece]
	pieces    store.Spares[piece]

	// Progress.
	rings      []*link // those whose ring is polled; replaced, never changed
	blocked    []*link // those with output that had no room
	chores     store.Queue[*link]
	working    bool // someone is doing a chore
	polling    bool // a waiter polls for all
	armed      bool
	dormant    bool     // the background goroutine has no alarm set
	goal       *request // the poller returns as soon as this is complete
	stirred    *request // completes on any progress
	polls      uint64
	pulse      atomic.Uint64 // polls, for reading without the lock
	completed  uint64
	parked     int
	wokeWaiter bool
	waiters    store.Spares[waiter]
	spinner    *idle.Spinner
	sleeper    *idle.Sleeper

	// The job.
	peers      []*peer // by rank; nil until used
	known      []*peer // those that are not nil
	connecting int     // links being set up
	stopped    int     // peers that will send no more
	quits      int     // times that a peer has abandoned a Comm
	deaths     []*PeerError
	alone      bool // no other rank is running
	world      *Comm
	contexts   wire.Context // the next free one
	abandoned  map[wire.Context]*Comm
	allocated  map[uintptr]*verbs.Region
	closing    bool
	left       bool // nothing new is started

	// Fixed after Open.
	rank, size int
	settings   params.Settings
	log        zerolog.Logger
	devices    []*device
	exchange   launch.Exchange
	network    *control.Network
	roster     *roster.Roster
	ctx        context.Context // ends when the rank leaves
	stop       context.CancelFunc
	tasks      sync.WaitGroup
	warnTCP    sync.Once
}

// spawn runs f without the lock, unless the rank is leaving.
func (e *engine) spawn(f func()) {
	if !e.left {
		e.tasks.Go(f)
	}
}

// A peer is another rank, or this one, as a source and destination of messages.
type peer struct {
	link      *link
	err       *PeerError // set once it will send and receive no more
	waiting   store.Queue[outgoing]
	announced int                         // sends to it that are in the table of transfers
	quit      map[wire.Context]*PeerError // contexts in which it will send no more

	rank        int
	host        string
	dialling    bool
	linking     bool // both ends have agreed on a connection to set the link up on
	stopLinking []context.CancelFunc
	gone        bool // its link has ended too

	// For the verdict of Close.
	unconfirmed bool // messages went out that it may not have seen
	undelivered bool // a send to it failed
	reported    bool // the program has been told of its end
}

func (e *engine) peer(rank int) *peer {
	if p := e.peers[rank]; p != nil {
		return p
	}
	p := &peer{rank: rank}
	e.peers[rank], e.known = p, append(e.known, p)
	return p
}

// error describes the peer's end.
func (p *peer) error(cause error) *PeerError {
	err := &PeerError{Rank: p.rank, Host: p.host, Cause: cause}
	if p.link != nil {
		err.Device = p.link.device.name
	}
	return err
}
