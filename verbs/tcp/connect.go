package tcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/verbs"
)

// The initiator dials. The other end dials too if it is kept waiting, since
// that alone tells a stopped peer from one that cannot be reached. The
// initiator keeps the first proven connection of either, and says so with a byte.
const (
	headStart   = 250 * time.Millisecond
	dialTimeout = 4 * time.Second

	// After its own dial fails, an end waits this many ticks for the peer's.
	// Time during which the process is stopped counts as one tick.
	graceTicks = 10
	graceTick  = 100 * time.Millisecond
)

// An address is the content of verbs.Address.Bytes.
type address struct {
	reach.Endpoint
	QP    qpNumber `json:"qp"`
	Token []byte   `json:"token"`
}

// A meeting is a queue pair's search for its socket.
type meeting struct {
	initiator bool
	token     reach.Secret // what the peer proves when it dials
	offers    chan net.Conn
	open      context.Context // ends with Connect or Close
	end       context.CancelFunc
}

func (q *qp) Address() verbs.Address {
	encoded, _ := json.Marshal(address{q.dev.endpoint, q.number, q.meeting.token[:]}) // every field can be encoded
	return verbs.Address{Bytes: encoded}
}

func (q *qp) Connect(ctx context.Context, peer verbs.Address) error {
	defer q.meeting.end()
	var to address
	if err := json.Unmarshal(peer.Bytes, &to); err != nil || len(to.Token) != len(reach.Secret{}) {
		return errors.New("tcp: connect: the peer's address is not that of a tcp queue pair")
	}
	conn, err := q.meeting.hold(ctx, to)
	if errors.Is(err, reach.ErrUnreachable) {
		err = fmt.Errorf("%w; if the peer is running, check the firewall, or choose a network with tcp:IFACE in GOBTL_DEVICES and ports with tcp_port_range", err)
	}
	if err == nil {
		err = reach.NameLimit(q.adopt(conn))
	}
	if err != nil {
		return fmt.Errorf("tcp: connect: %w", err)
	}
	return nil
}

// hold returns the connection that both ends keep.
func (m *meeting) hold(ctx context.Context, peer address) (net.Conn, error) {
	var dialler sync.WaitGroup
	defer dialler.Wait()
	defer m.end()
	dialled := make(chan error, 1)
	dialler.Go(func() { dialled <- m.dial(peer) })

	var failure error
	var tick <-chan time.Time
	for ticks := 0; ticks < graceTicks; {
		if failure != nil {
			tick = time.After(graceTick)
		}
		select {
		case conn := <-m.offers:
			return conn, nil
		case failure = <-dialled:
		case <-tick:
			ticks++
		case <-m.open.Done():
			return nil, net.ErrClosed
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, failure
}

func (m *meeting) dial(peer address) error {
	if !m.initiator {
		if err := reach.Pause(m.open, headStart); err != nil {
			return err
		}
	}
	routes, err := peer.Routes(dialTimeout)
	if err != nil {
		return err
	}
	pass := reach.Pass{To: uint32(peer.QP), Secret: reach.Secret(peer.Token), Version: frameVersion}
	conn, err := reach.Dial(m.open, routes, pass)
	if err != nil {
		return err
	}
	return m.offer(conn)
}

// offer hands a proven connection to hold, or closes it.
func (m *meeting) offer(conn net.Conn) error {
	if !m.initiator {
		err := reach.Converse(m.open, conn, func(conn io.ReadWriter) error {
			_, err := io.ReadFull(conn, make([]byte, 1))
			return err
		})
		if err != nil {
			return fmt.Errorf("wait for the peer at %s to connect: %w", conn.RemoteAddr(), err)
		}
	}
	select {
	case m.offers <- conn:
		return nil
	case <-m.open.Done():
		return conn.Close()
	}
}

func (d *device) meetingFor(claim reach.Claim) *meeting {
	d.mu.Lock()
	defer d.mu.Unlock()
	if q := d.qps[qpNumber(claim.To)]; q != nil && q.meeting.open.Err() == nil {
		return &q.meeting
	}
	return nil
}

func (d *device) tokenFor(claim reach.Claim) (reach.Secret, bool) {
	if m := d.meetingFor(claim); m != nil {
		return m.token, true
	}
	return reach.Secret{}, false
}

// admit needs no context, since the queue pairs close before the gate.
func (d *device) admit(_ context.Context, conn net.Conn, claim reach.Claim) {
	if m := d.meetingFor(claim); m != nil {
		_ = m.offer(conn) // the end's own dial decides whether Connect fails
	} else {
		conn.Close()
	}
}

// adopt moves the socket from Go's poller to the device's.
func (q *qp) adopt(conn net.Conn) error {
	defer conn.Close()
	return reach.WithDescriptor(conn, func(fd int) error {
		if err := reach.Unwatch(fd); err != nil {
			return err
		}
		if conn.LocalAddr().(*net.TCPAddr).IP.Equal(conn.RemoteAddr().(*net.TCPAddr).IP) {
			// Within a host nothing is congested, and pacing such as BBR's only
			// costs time. Where the choice is refused the host's default serves.
			_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
		}
		own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if q.meeting.initiator {
			_, err = unix.SendmsgN(own, []byte{1}, nil, nil, unix.MSG_NOSIGNAL)
		}
		if err == nil {
			err = q.attach(own, conn.RemoteAddr().String())
		}
		if err != nil {
			unix.Close(own)
		}
		return err
	})
}

func (q *qp) attach(fd int, peer string) error {
	d := q.dev
	d.mu.Lock()
	defer d.mu.Unlock()
	if q.err != nil {
		return q.err
	}
	q.fd, q.peer = fd, peer
	q.postRound = d.round - 1
	if err := d.remember(q); err != nil {
		q.fd = noSocket
		return err
	}
	return nil
}
