package reach

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var pass = Pass{From: 1, To: 2, Secret: Secret{9}, Version: 1}

// A door is a gate that knows pass, and what has come of it.
type door struct {
	admitted chan net.Conn
	reports  chan error
}

func newDoor(t *testing.T, listener net.Listener) door {
	d := door{make(chan net.Conn, 1000), make(chan error, 10)}
	gate, err := NewGate(listener, Policy{
		Version: pass.Version,
		Secret:  func(c Claim) (Secret, bool) { return pass.Secret, c.To == pass.To },
		Admit:   func(_ context.Context, conn net.Conn, _ Claim) { d.admitted <- conn },
		Report:  func(err error) { d.reports <- err },
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, gate.Close())
		require.Empty(t, d.admitted)
	})
	return d
}

// connect requires that dialling gives both ends the same connection.
func (d door) connect(t *testing.T, routes ...Route) {
	t.Helper()
	ours, err := Dial(t.Context(), routes, pass)
	require.NoError(t, err)
	theirs := <-d.admitted
	defer theirs.Close()
	go func() {
		defer ours.Close()
		fmt.Fprint(ours, "proven")
	}()
	heard, err := io.ReadAll(theirs)
	require.NoError(t, err)
	require.Equal(t, "proven", string(heard))
}

func listenOnLoopback(t *testing.T) (net.Listener, Route) {
	listener, at, err := ListenTCP([]netip.Addr{Loopback}, 0, 0)
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	routes, err := at.Routes(Patience)
	require.NoError(t, err)
	return listener, routes[0]
}

// impostor returns the route to a server that treats each connection so, and then hangs up.
func impostor(t *testing.T, treat func(net.Conn)) Route {
	listener, route := listenOnLoopback(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			treat(conn)
			conn.Close()
		}
	}()
	return route
}

func TestOnlyTheRightPassGetsIn(t *testing.T) {
	listener, route := listenOnLoopback(t)
	d := newDoor(t, listener)
	for _, wrong := range []Pass{{pass.Claim, Secret{8}, 1}, {Claim{1, 3}, pass.Secret, 1}, {pass.Claim, Secret{8}, 2}} {
		_, err := Dial(t.Context(), []Route{route}, wrong)
		require.ErrorIs(t, err, ErrUnreachable)
		require.ErrorContains(t, err, errUnproven.Error())
	}
	d.connect(t, route)
	require.Empty(t, d.reports)
}

func TestBadRoutesDoNoHarm(t *testing.T) {
	listener, route := listenOnLoopback(t)
	d := newDoor(t, listener)
	_, silent := listenOnLoopback(t)
	rude := impostor(t, func(net.Conn) {})
	foreign := impostor(t, func(conn net.Conn) {
		fmt.Fprint(conn, "220 ready\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	echo := impostor(t, func(conn net.Conn) { _, _ = io.CopyN(conn, conn, 88) })
	d.connect(t, silent, foreign, echo, rude, route, route)

	_, err := Dial(t.Context(), []Route{foreign, echo, rude}, pass)
	require.ErrorIs(t, err, ErrUnreachable)
	require.ErrorContains(t, err, foreign.Name+": "+errNotGobtl.Error())
	require.ErrorContains(t, err, echo.Name+": "+errUnproven.Error())

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = Dial(ctx, []Route{silent}, pass)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestStraysAreBoundedAndKeepNobodyOut(t *testing.T) {
	listener, route := listenOnLoopback(t)
	d := newDoor(t, listener)
	const strays = 5 * lobbySize
	var dropped atomic.Int32
	for i := range strays {
		stray, err := route.Open(t.Context())
		require.NoError(t, err)
		defer stray.Close()
		fmt.Fprint(stray, []string{"", "gobtl", "\x16\x03\x01 garbage"}[i%3])
		go func() {
			_, _ = io.Copy(io.Discard, stray)
			dropped.Add(1)
		}()
	}
	d.connect(t, route)
	require.Eventually(t, func() bool { return dropped.Load() >= strays-lobbySize }, silenceLimit/2, time.Millisecond)
	require.Empty(t, d.reports)
}

// pipes is a listener for tests on a fake clock.
type pipes struct {
	net.Listener
	backlog chan net.Conn
}

func (p pipes) Close() error { close(p.backlog); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.backlog; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// A stoppable end stands still for minutes before one of its reads and writes.
type stoppable struct {
	net.Conn
	countdown *atomic.Int32
}

func (s stoppable) stop() {
	if s.countdown.Add(-1) == 0 {
		time.Sleep(10 * time.Minute)
	}
}

func (s stoppable) Read(p []byte) (int, error)  { s.stop(); return s.Conn.Read(p) }
func (s stoppable) Write(p []byte) (int, error) { s.stop(); return s.Conn.Write(p) }

func TestStoppedEndOnlyDelays(t *testing.T) {
	for end, name := range []string{"dialler", "listener"} {
		for step := range int32(4) {
			t.Run(fmt.Sprint(name, step), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var countdowns [2]atomic.Int32
					countdowns[end].Store(step + 1)
					listener, start := pipes{backlog: make(chan net.Conn, 1)}, time.Now()
					newDoor(t, listener).connect(t, Route{Open: func(context.Context) (net.Conn, error) {
						ours, theirs := net.Pipe()
						listener.backlog <- stoppable{theirs, &countdowns[1]}
						return stoppable{ours, &countdowns[0]}, nil
					}})
					require.GreaterOrEqual(t, time.Since(start), 10*time.Minute)
				})
			})
		}
	}
}

func TestSilenceIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener, start := pipes{backlog: make(chan net.Conn)}, time.Now()
		newDoor(t, listener)
		ours, theirs := net.Pipe()
		listener.backlog <- theirs
		_, err := ours.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		require.Equal(t, silenceLimit, time.Since(start))
	})
}
