package reach

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Patience is how long a watched connection outlives its peer's host. A
	// send just before the end starts the wait again, so a loss shows within twice this.
	Patience = 9 * time.Second

	keepaliveIdle = 4 // seconds
	lingerLimit   = 2 * time.Second
)

// An Endpoint says where a listener can be dialled.
type Endpoint struct {
	Addrs []netip.Addr `json:"addrs"` // best first
	Port  uint16       `json:"port"`
}

// ListenTCP listens for connections to addrs, on a port from low to high, or on
// any port if both are 0. Unless addrs is just Loopback, it listens on every interface.
func ListenTCP(addrs []netip.Addr, low, high uint16) (net.Listener, Endpoint, error) {
	if low > high || low == 0 && high != 0 {
		return nil, Endpoint{}, fmt.Errorf("tcp_port_range %d-%d is not a range of ports", low, high)
	}
	var bind net.IP
	if slices.Equal(addrs, []netip.Addr{Loopback}) {
		bind = Loopback.AsSlice()
	}
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)

	ports := int(high-low) + 1
	first := rand.IntN(ports) // so that ranks that start together seldom collide
	for i := range ports {
		at := net.TCPAddr{IP: bind, Port: int(low) + (first+i)%ports}
		listener, err := config.Listen(context.Background(), "tcp", at.String())
		if err == nil {
			return listener, Endpoint{addrs, uint16(listener.Addr().(*net.TCPAddr).Port)}, nil
		}
		if low == 0 || !errors.Is(err, unix.EADDRINUSE) {
			return nil, Endpoint{}, NameLimit(err)
		}
	}
	return nil, Endpoint{}, fmt.Errorf("every port of tcp_port_range %d-%d is in use; allow two for each rank on a host: %w", low, high, unix.EADDRINUSE)
}

// Routes returns a route to each of the endpoint's addresses, which gives up
// when the host has not answered within timeout. The connections are watched.
//
// An address that this host has too, as docker0's often is, would lead back
// here. It is left out unless all are such, when the peer is here.
func (e Endpoint) Routes(timeout time.Duration) ([]Route, error) {
	if len(e.Addrs) == 0 || len(e.Addrs) > maxAddresses {
		return nil, fmt.Errorf("the peer advertises %d addresses, not 1 to %d", len(e.Addrs), maxAddresses)
	}
	addrs := e.Addrs
	if len(addrs) > 1 {
		own, err := net.InterfaceAddrs()
		if err != nil {
			return nil, fmt.Errorf("list this host's addresses: %w", NameLimit(err))
		}
		foreign := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
			return slices.ContainsFunc(own, func(a net.Addr) bool { return addrOf(a) == addr })
		})
		if len(foreign) > 0 {
			addrs = foreign
		}
	}
	routes := make([]Route, len(addrs))
	for i, addr := range addrs {
		to := netip.AddrPortFrom(addr, e.Port)
		routes[i] = Route{to.String(), func(ctx context.Context) (net.Conn, error) { return dialTCP(ctx, to, timeout) }}
	}
	return routes, nil
}

// dialTCP leaves the timeout to the kernel. A timer of ours would also run out
// while this process is stopped, and fail a connection that was made.
func dialTCP(ctx context.Context, to netip.AddrPort, timeout time.Duration) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return setUserTimeout(fd, timeout) })
	}}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, to)
	if err != nil {
		return nil, err
	}
	if err := WithDescriptor(conn, Watch); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Watch makes a TCP socket fail once its peer's host has been silent for
// Patience. The peer's kernel answers the probes, even if its process is stopped.
func Watch(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, keepaliveIdle),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		setUserTimeout(fd, Patience))
}

// Unwatch undoes Watch. A socket that carries bulk data needs this, since the
// timeout also ends a connection whose stopped peer lets its window fill.
func Unwatch(fd int) error {
	return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0), setUserTimeout(fd, 0))
}

func setUserTimeout(fd int, timeout time.Duration) error {
	return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(timeout.Milliseconds()))
}

// Linger waits briefly for the peer's host to acknowledge what a TCP socket has
// sent. Closing with input unread resets the connection, which discards the rest.
func Linger(fd int) error {
	deadline := time.Now().Add(lingerLimit)
	for time.Now().Before(deadline) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || info.State == unix.BPF_TCP_CLOSE || info.Unacked == 0 && info.Notsent_bytes == 0 {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}
