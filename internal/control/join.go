package control

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"

	"golang.org/x/sync/semaphore"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/reach"
)

// The keys under which ranks publish.
const (
	secretKey  = "secret"
	addressKey = "address"
)

// An address is what a rank publishes if its job spans hosts.
type address struct {
	Host string `json:"host"`
	reach.Endpoint
}

// Join makes this rank reachable, and returns when every rank of the job is.
// The Network looks addresses up in x until it is closed, and does not close x.
func Join(ctx context.Context, x launch.Exchange, o Options) (*Network, error) {
	return join(ctx, x, o, Version)
}

func join(ctx context.Context, x launch.Exchange, o Options, version uint32) (*Network, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("read the host's name: %w", err)
	}
	n := &Network{
		rank: x.Rank(), size: x.Size(), host: host, version: version, log: o.Log,
		exchange: x, lookups: semaphore.NewWeighted(1),
		accepted: make(chan *Conn), refusals: make(chan error, 1),
	}
	n.open, n.shut = context.WithCancel(context.Background())
	if err = n.shareSecret(ctx); err == nil {
		err = n.listen(ctx, o)
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (n *Network) shareSecret(ctx context.Context) error {
	if n.rank == 0 {
		n.secret = reach.NewSecret()
		if err := n.exchange.Publish(ctx, secretKey, n.secret[:]); err != nil {
			return fmt.Errorf("publish the job's secret: %w", err)
		}
	}
	if err := n.barrier(ctx, "start"); err != nil || n.rank == 0 {
		return err
	}
	secret, err := n.exchange.Lookup(ctx, 0, secretKey)
	if err != nil {
		return fmt.Errorf("look up the job's secret: %w", err)
	}
	if len(secret) != len(n.secret) {
		return fmt.Errorf("look up the job's secret: got %d bytes where rank 0 published %d", len(secret), len(n.secret))
	}
	n.secret = reach.Secret(secret)
	return nil
}

func (n *Network) listen(ctx context.Context, o Options) error {
	listener, err := net.Listen("unix", n.socketName(listenerSocket, n.rank))
	if err == nil {
		err = n.serve(listener, sameUser)
	} else {
		err = reach.NameLimit(err)
	}
	if err != nil {
		return fmt.Errorf("listen for ranks on this host: %w", err)
	}
	marker, err := net.ListenPacket("unixgram", n.socketName(markerSocket, n.rank))
	if err != nil {
		return fmt.Errorf("show this rank to others on its host: %w", reach.NameLimit(err))
	}
	defer marker.Close() // after the last barrier, when every rank has looked for it

	if err := n.barrier(ctx, "open their sockets"); err != nil {
		return err
	}
	if n.local, err = n.findNeighbours(ctx); err != nil {
		return fmt.Errorf("find the ranks on this host: %w", reach.NameLimit(err))
	}
	if len(n.local) < n.size {
		if err := n.listenAcrossHosts(ctx, o); err != nil {
			return fmt.Errorf("listen on %s for ranks on other hosts: %w", n.host, err)
		}
	}
	return n.barrier(ctx, "publish their addresses")
}

func (n *Network) listenAcrossHosts(ctx context.Context, o Options) error {
	addrs, err := reach.Addresses(o.Networks)
	if err != nil {
		return err
	}
	listener, endpoint, err := reach.ListenTCP(addrs, o.LowPort, o.HighPort)
	if err != nil {
		return err
	}
	if err := n.serve(listener, nil); err != nil {
		return err
	}
	value, err := json.Marshal(address{n.host, endpoint})
	if err != nil {
		return err
	}
	n.log.Debug().RawJSON("address", value).Msg("listening for ranks on other hosts")
	return n.exchange.Publish(ctx, addressKey, value)
}

func (n *Network) barrier(ctx context.Context, goal string) error {
	err := n.exchange.Barrier(ctx)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("wait for all %d ranks to %s: %w", n.size, goal, err)
	if ctx.Err() == nil {
		return &AbsenceError{err}
	}
	return err
}

// An AbsenceError says that a job cannot start, since a barrier has broken: a
// rank has ended before it joined, or the launcher has.
type AbsenceError struct{ error }

func (e *AbsenceError) Unwrap() error { return e.error }
