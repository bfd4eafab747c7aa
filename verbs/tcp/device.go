// Package tcp implements the verbs interface over sockets, one for each queue pair.
//
// Nothing arrives unless the device is polled. Small requests posted in a burst
// share a system call, and a timer sends them if no Poll follows.
package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/internal/store"
	"github.com/gobtl/gobtl/verbs"
)

const maxMessage = 1 << 30

var limits = verbs.Capacity{SendDepth: 1 << 16, RecvDepth: 1 << 16, Gather: 16, Inline: 1 << 20}

type device struct {
	port     verbs.Port
	endpoint reach.Endpoint
	gate     *reach.Gate

	// mu guards the fields below and the queue pairs' data paths, which the
	// flush timer and set-up calls share with the caller's data path.
	mu          sync.Mutex
	closed      bool
	qps         map[qpNumber]*qp
	lastQP      qpNumber
	targets     targets
	completions store.Queue[verbs.Completion]
	poller
	flusher
	scratch
}

// Ports returns the one port, which is always there.
func Ports() ([]verbs.Port, error) {
	return []verbs.Port{{
		Device: "tcp", Number: 1, VendorID: verbs.VendorTCP, State: verbs.PortActive,
		ActiveMTU: 4096, MaxMTU: 4096, NUMANode: -1,
	}}, nil
}

// Open listens for peers' queue pairs, on loopback alone if config.OneHost is set.
func Open(port verbs.Port, config verbs.Config) (verbs.Device, error) {
	d := &device{port: port, qps: map[qpNumber]*qp{}, opened: time.Now()}
	if err := d.openPoller(); err != nil {
		return nil, fmt.Errorf("tcp: open: %w", reach.NameLimit(err))
	}
	if err := d.listen(config); err != nil {
		return nil, errors.Join(fmt.Errorf("tcp: listen: %w", err), d.bell.Close())
	}
	return d, nil
}

func (d *device) listen(config verbs.Config) error {
	addrs, err := addresses(config)
	if err != nil {
		return err
	}
	listener, endpoint, err := reach.ListenTCP(addrs, config.LowPort, config.HighPort)
	if err != nil {
		return err
	}
	d.endpoint = endpoint
	d.gate, err = reach.NewGate(listener, reach.Policy{
		Version: frameVersion,
		Log:     config.Log,
		Secret:  d.tokenFor,
		Admit:   d.admit,
		Report:  func(err error) { config.Log.Warn().Err(err).Msg("tcp turned a peer away") },
	})
	return err
}

func addresses(config verbs.Config) ([]netip.Addr, error) {
	if config.OneHost {
		return []netip.Addr{reach.Loopback}, reach.CheckNetworks(config.Networks)
	}
	return reach.Addresses(config.Networks)
}

func (d *device) Attributes() verbs.Attributes {
	return verbs.Attributes{Port: d.port, Fabric: "tcp", Limits: limits, MaxMessage: maxMessage, Immediate: true}
}

func (d *device) NewSharedQueue(int) (verbs.SharedQueue, error) {
	return nil, fmt.Errorf("tcp: shared receive queue: %w", errors.ErrUnsupported)
}

func (d *device) Close() error {
	d.mu.Lock()
	wasClosed := d.closed
	d.closed = true
	left := make([]*qp, 0, len(d.qps))
	for _, q := range d.qps {
		left = append(left, q)
	}
	d.stopTimer()
	d.mu.Unlock()
	if wasClosed {
		return nil
	}
	var err error
	for _, q := range left {
		err = errors.Join(err, q.Close())
	}
	return errors.Join(err, d.gate.Close(), d.bell.Close())
}
