package ibv

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

const (
	// handshakeLimit bounds a whole connection. Left alone, the kernel retries
	// for over a minute, and a listener never learns that the dialler gave up.
	handshakeLimit = 5 * time.Second

	listenBacklog = 8
)

var errNoAnswer = fmt.Errorf("librdmacm made no connection within %s: the ports may be out of each other's reach", handshakeLimit)

// A manager connects one queue pair through librdmacm. The queue pair is not
// librdmacm's own, so that it shares the device's context and exists before the connection.
type manager struct {
	qp       *qp
	channel  *sys.CMChannel
	listener *sys.ID // at the accepting end, until it has
	id       *sys.ID // the connection, which lasts as long as this does

	stopWatching func() error // nil unless readEnd is being called
}

// newManager binds to the queue pair's endpoint. Unless this end dials, it
// listens there and completes the queue pair's address. Even after an error, the result is to be closed.
func newManager(q *qp, dials bool) (*manager, error) {
	channel, err := sys.NewCMChannel()
	if err != nil {
		return nil, fmt.Errorf("%w (connecting this way needs librdmacm and /dev/infiniband/rdma_cm)", err)
	}
	m := &manager{qp: q, channel: channel}
	id, err := channel.NewID()
	if err != nil {
		return m, err
	}
	if dials {
		m.id = id
	} else {
		m.listener = id
	}
	source, port := q.route.source, q.dev.attrs.Port
	if err := id.Bind(source.Addr, source.scope); err != nil {
		return m, fmt.Errorf("at %s: %w", source, err)
	}
	if device, number := id.Adapter(); device != port.Device || number != port.Number {
		return m, fmt.Errorf("the kernel gives %s to port %d of %q; give each port an address of its own", source, number, device)
	}
	if class := q.dev.config.TrafficClass; class != 0 {
		if err := id.SetTrafficClass(class); err != nil {
			return m, err
		}
	}
	if !dials {
		q.self.Secret = rand.Text()
		q.self.Port, err = id.Listen(listenBacklog)
	}
	return m, err
}

func (m *manager) connect(ctx context.Context, peer address) error {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeLimit, errNoAnswer)
	defer cancel()
	defer context.AfterFunc(m.qp.life, cancel)()
	file, err := borrow(m.channel.Descriptor(), "connection events")
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()

	if m.listener != nil {
		err = m.accept(file)
	} else {
		err = m.dial(file, peer)
	}
	if err == nil && m.qp.dev.self.Fabric == iWARP {
		m.stopWatching, err = watch(m.channel.Descriptor(), "connection events", m.readEnd)
	}
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case m.qp.life.Err() != nil:
		return os.ErrClosed
	}
	return context.Cause(ctx)
}

func (m *manager) dial(events *os.File, peer address) error {
	const mostPrivateData = 56
	if peer.Secret == "" || len(peer.Secret) > mostPrivateData {
		return errors.New("the peer does not listen: exactly one end must be the initiator")
	}
	if err := m.id.ResolveAddress(netip.AddrPortFrom(peer.IP, peer.Port), m.qp.route.source.scope, handshakeLimit); err != nil {
		return err
	}
	if _, err := m.await(events, sys.CMAddressResolved); err != nil {
		return err
	}
	if err := m.id.ResolveRoute(handshakeLimit); err != nil {
		return err
	}
	if _, err := m.await(events, sys.CMRouteResolved); err != nil {
		return err
	}
	if err := m.id.Connect(m.parameters(), []byte(peer.Secret)); err != nil {
		return err
	}
	// On iWARP the kernel moves the queue pair itself, and the connection is then established.
	event, err := m.await(events, sys.CMResponse, sys.CMEstablished)
	if err != nil || event.Type == sys.CMEstablished {
		return err
	}
	if err := m.makeReady(); err != nil {
		return err
	}
	return m.id.Establish()
}

func (m *manager) accept(events *os.File) error {
	request, err := m.await(events, sys.CMRequest)
	if err != nil {
		return err
	}
	m.id = request.ID
	if err := m.makeReady(); err != nil {
		return err
	}
	if err := m.id.Accept(m.parameters()); err != nil {
		return err
	}
	if _, err := m.await(events, sys.CMEstablished); err != nil {
		return err
	}
	return closeID(&m.listener)
}

// await returns the next event, and fails unless it is of a wanted type. It turns strangers away.
func (m *manager) await(events *os.File, wanted ...uint32) (event sys.CMEvent, err error) {
	waitErr := whenReadable(events, func() bool {
		for {
			if event, err = m.channel.NextEvent(); err != nil {
				return !errors.Is(err, unix.EAGAIN)
			}
			if event.Type != sys.CMRequest || m.id == nil && m.isExpected(event.Private) {
				return true
			}
			_, _ = event.ID.Reject(), event.ID.Close() // a stranger's trouble is not this connection's
		}
	})
	switch {
	case waitErr != nil:
		return event, waitErr
	case err != nil || slices.Contains(wanted, event.Type) && event.Status == 0:
		return event, err
	case event.Status < 0:
		return event, fmt.Errorf("%s: %w", event, unix.Errno(-event.Status))
	}
	return event, fmt.Errorf("%s, reason %d", event, event.Status)
}

func (m *manager) isExpected(private []byte) bool {
	secret := []byte(m.qp.self.Secret)
	return len(private) >= len(secret) && subtle.ConstantTimeCompare(private[:len(secret)], secret) == 1
}

func (m *manager) parameters() sys.ConnParam {
	q := m.qp
	param := sys.ConnParam{
		QpNum:              q.number,
		ResponderResources: q.reads(),
		InitiatorDepth:     q.reads(),
		RetryCount:         q.dev.config.RetryCount,
		RnrRetryCount:      q.dev.config.RNRRetry,
	}
	if q.shared != nil {
		param.Srq = 1
	}
	return param
}

// makeReady takes the queue pair to ready-to-send, along the path that librdmacm found.
func (m *manager) makeReady() error {
	for _, state := range []uint32{sys.StateInit, sys.StateRTR, sys.StateRTS} {
		attr, mask, err := m.id.QPAttr(state)
		if err != nil {
			return err
		}
		m.qp.tune(&attr)
		attr.PathMtu = min(attr.PathMtu, m.qp.mtu) // both are the same at both ends
		if err := m.qp.handle.Modify(&attr, mask); err != nil {
			return err
		}
	}
	return nil
}

// readEnd reports the end of an iWARP connection. Writes complete there before
// the peer has checked them, so this may be the only sign that one was refused.
func (m *manager) readEnd() {
	q, d := m.qp, m.qp.dev
	for event, err := m.channel.NextEvent(); err == nil; event, err = m.channel.NextEvent() {
		d.mu.Lock()
		if event.Type == sys.CMDisconnected && !q.closed {
			ended := fmt.Errorf("ibv: %s to %s: %s: the peer has closed or gone, or one end refused a request", d.attrs.Port, q.peer.Name, event)
			q.noPosts = cmp.Or(q.failure, ended)
			d.report(q.tag, q.noPosts)
		}
		d.mu.Unlock()
	}
}

func (m *manager) close() (err error) {
	if m == nil {
		return nil
	}
	if m.stopWatching != nil {
		err = m.stopWatching()
	}
	defer m.channel.Close()
	return errors.Join(err, closeID(&m.id), closeID(&m.listener))
}

func closeID(id **sys.ID) error {
	open := *id
	if *id = nil; open == nil {
		return nil
	}
	return open.Close()
}
