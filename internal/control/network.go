// Package control connects the ranks of a job for everything but messages:
// over Unix sockets within a host, and over TCP between hosts. A host is a
// network namespace.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/reach"
)

// Version is the wire protocol's. Raise it with any change to what ranks send
// each other, on control connections or through devices.
const Version = 1

// ErrGone says that a rank has ended, or that its host cannot be reached.
var ErrGone = errors.New("the rank is gone")

// Options say where a rank listens if its job spans hosts.
type Options struct {
	Networks          []string // interface names or CIDR prefixes; "^" before one excludes it
	LowPort, HighPort uint16   // 0 for any port
	Log               zerolog.Logger
}

// A Network is one rank's way to the others.
type Network struct {
	rank, size int
	host       string
	local      []int
	secret     reach.Secret
	version    uint32
	log        zerolog.Logger

	exchange launch.Exchange
	lookups  *semaphore.Weighted // the exchange takes one call at a time

	gates    []*reach.Gate
	accepted chan *Conn
	refusals chan error

	open    context.Context // ends with Close
	shut    context.CancelFunc
	closing sync.Once
}

// Local returns the ranks on this host in ascending order, this one included.
func (n *Network) Local() []int { return slices.Clone(n.local) }

// Host returns this host's name.
func (n *Network) Host() string { return n.host }

// Dial connects to a rank, and is safe for concurrent use. It waits for a rank
// that is stopped, but not for its call to Accept. The error matches ErrGone if
// the rank is not there any more, and net.ErrClosed after Close.
func (n *Network) Dial(ctx context.Context, rank int) (*Conn, error) {
	if rank < 0 || rank >= n.size {
		return nil, fmt.Errorf("connect to rank %d: the job has ranks 0 to %d", rank, n.size-1)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(n.open, func() { cancel(net.ErrClosed) })()

	conn, err := n.dial(ctx, rank)
	if errors.Is(err, reach.ErrUnreachable) {
		err = fmt.Errorf("%w: %w", ErrGone, err)
	}
	if err != nil {
		return nil, fmt.Errorf("connect to rank %d: %w", rank, err)
	}
	return conn, nil
}

func (n *Network) dial(ctx context.Context, rank int) (*Conn, error) {
	if n.open.Err() != nil {
		return nil, net.ErrClosed
	}
	host, routes, err := n.locate(ctx, rank)
	if err != nil {
		return nil, err
	}
	claim := reach.Claim{From: uint32(n.rank), To: uint32(rank)}
	socket, err := reach.Dial(ctx, routes, reach.Pass{Claim: claim, Secret: n.secret, Version: n.version})
	if err != nil {
		return nil, fmt.Errorf("on %s: %w", host, err)
	}
	conn := newConn(socket, rank, host)
	if !conn.Local {
		// The listener has no other way to learn the name without a look-up.
		// If this fails the peer has just gone, which the first Receive shows.
		_ = conn.Send(n.host)
	}
	return conn, nil
}

func (n *Network) locate(ctx context.Context, rank int) (host string, routes []reach.Route, err error) {
	if _, here := slices.BinarySearch(n.local, rank); here {
		return n.host, []reach.Route{localRoute(n.socketName(listenerSocket, rank))}, nil
	}
	if err := n.lookups.Acquire(ctx, 1); err != nil {
		return "", nil, context.Cause(ctx)
	}
	value, err := n.exchange.Lookup(ctx, rank, addressKey)
	n.lookups.Release(1)
	if err != nil {
		return "", nil, fmt.Errorf("look up its address: %w", err)
	}
	var peer address
	if err := json.Unmarshal(value, &peer); err != nil {
		return "", nil, fmt.Errorf("read its address: %w", err)
	}
	routes, err = peer.Routes(reach.Patience)
	return peer.Host, routes, err
}

// Accept returns the next connection that a rank of this job has made, or
// net.ErrClosed after Close. Any other error tells of one dialler that was
// turned away, for its version or for lack of descriptors, and Accept may be called again.
func (n *Network) Accept() (*Conn, error) {
	select {
	case conn := <-n.accepted:
		return conn, nil
	case err := <-n.refusals:
		if n.open.Err() == nil {
			return nil, err
		}
	case <-n.open.Done():
	}
	return nil, net.ErrClosed
}

// Close stops listening and dialling. Connections that were handed out stay open.
func (n *Network) Close() (err error) {
	n.closing.Do(func() {
		n.shut()
		for _, gate := range n.gates {
			err = errors.Join(err, gate.Close())
		}
	})
	return err
}

// serve takes over a listener.
func (n *Network) serve(listener net.Listener, screen func(net.Conn) error) error {
	gate, err := reach.NewGate(listener, reach.Policy{
		Version: n.version,
		Log:     n.log,
		Screen:  screen,
		Secret: func(c reach.Claim) (reach.Secret, bool) {
			return n.secret, int(c.To) == n.rank && int(c.From) < n.size
		},
		Admit:  n.admit,
		Report: n.report,
	})
	if err == nil {
		n.gates = append(n.gates, gate)
	}
	return err
}

func (n *Network) admit(ctx context.Context, socket net.Conn, claim reach.Claim) {
	conn := newConn(socket, int(claim.From), n.host)
	if !conn.Local {
		stop := context.AfterFunc(ctx, func() { socket.Close() })
		err := reach.WithDescriptor(socket, reach.Watch)
		if err == nil {
			conn.Host, _, err = conn.Receive[string]()
		}
		if !stop() || err != nil {
			socket.Close()
			return
		}
	}
	select {
	case n.accepted <- conn:
	case <-ctx.Done():
		socket.Close()
	}
}

func (n *Network) report(err error) {
	if mismatch, ok := errors.AsType[*reach.VersionError](err); ok {
		err = fmt.Errorf("connection from rank %d: %w", mismatch.From, err)
	}
	select {
	case n.refusals <- err:
	default: // one is waiting to be read, and says much the same
	}
}
