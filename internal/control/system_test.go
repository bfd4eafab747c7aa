//go:build system

package control

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/internal/testnet"
)

type countedExchange struct {
	launch.Exchange
	lookups atomic.Int32
}

func (x *countedExchange) Lookup(ctx context.Context, rank int, key string) ([]byte, error) {
	x.lookups.Add(1)
	return x.Exchange.Lookup(ctx, rank, key)
}

// Every rank of three hosts dials every other.
func TestAcrossHosts(t *testing.T) {
	for name, c := range map[string]struct {
		hosts testnet.Options
		Options
		advertised string // by host0
	}{
		"Decoys":    {hosts: testnet.Options{Decoys: true}, advertised: "[10.99.0.1 10.77.0.1 172.17.0.1]"},
		"IPv6":      {hosts: testnet.Options{IPv6Only: true}, advertised: "[fd77::1]"},
		"Interface": {testnet.Options{Decoys: true}, Options{Networks: []string{"eth0"}}, "[10.77.0.1]"},
		"Prefix":    {testnet.Options{Decoys: true}, Options{Networks: []string{"10.0.0.0/8", "^dead0"}}, "[10.77.0.1]"},
		"PortRange": {Options: Options{LowPort: 7000, HighPort: 7001}, advertised: "[10.77.0.1]"},
	} {
		t.Run(name, func(t *testing.T) {
			if !launch.Launched() {
				c.hosts.Hosts = 3
				n := testnet.New(t, c.hosts)
				if c.LowPort != 0 {
					n.Hosts[1].Firewall(c.LowPort, c.HighPort)
				}
				n.RunTest(2, nil)
				return
			}
			m := joinAsRank(t, c.Options)
			require.Equal(t, []int{m.rank &^ 1, m.rank | 1}, m.Local())
			if m.rank == 0 {
				addrs, err := reach.Addresses(c.Networks)
				require.NoError(t, err)
				require.Equal(t, c.advertised, fmt.Sprint(addrs))
			}
			m.greetAll()
		})
	}
}

func (m member) greetAll() {
	t, counted := m.t, &countedExchange{Exchange: m.exchange}
	m.exchange = counted
	describes := func(c *Conn, rank int) {
		local := rank/2 == m.rank/2
		require.Equal(t, []any{rank, fmt.Sprint("host", rank/2), local, local}, []any{c.Rank, c.Host, c.Local, c.PID != 0})
		require.NoError(t, c.Close())
	}
	for step := 1; step < m.size; step++ {
		rank := (m.rank + step) % m.size
		ctx, cancel := context.WithTimeout(t.Context(), reach.Patience/2) // less than a dead address takes
		c, err := m.Dial(ctx, rank)
		cancel()
		require.NoError(t, err)
		require.NoError(t, c.Send(m.rank))
		if !c.Local {
			require.ErrorContains(t, c.Send(0, os.Stdin), "another host")
		}
		describes(c, rank)
	}
	for range m.size - 1 {
		c, err := m.Accept()
		require.NoError(t, err)
		rank, _, err := c.Receive[int]()
		require.NoError(t, err)
		describes(c, rank)
	}
	require.EqualValues(t, m.size-2, counted.lookups.Load())
}

func TestPartition(t *testing.T) {
	if !launch.Launched() {
		t.Parallel()
		n := testnet.New(t, testnet.Options{Hosts: 2})
		n.RunTest(1, map[string]func(){"connected": func() { n.Partition(n.Hosts[0], n.Hosts[1]) }})
		return
	}
	m := joinAsRank(t, Options{})
	c := m.link()
	m.meet()
	if m.rank == 0 {
		fmt.Println("connected")
		// The worst case: a send just before the end starts the kernel's wait again.
		time.AfterFunc(reach.Patience-2*time.Second, func() { _ = c.Send("anyone?") })
	}
	start := time.Now()
	_, _, err := c.Receive[string]()
	require.Error(t, err)
	require.NotErrorIs(t, err, io.EOF)
	require.Less(t, time.Since(start), 20*time.Second)
	if m.rank == 1 {
		_, err = m.Dial(t.Context(), 0)
		require.ErrorIs(t, err, ErrGone)
	}
}

func TestStoppedRankOutlastsEveryTimeout(t *testing.T) {
	if !launch.Launched() {
		t.Parallel()
		testnet.New(t, testnet.Options{Hosts: 2, Decoys: true}).RunTest(1, nil)
		return
	}
	m := joinAsRank(t, Options{})
	c := m.link()
	if m.rank == 1 {
		require.NoError(t, c.Send(os.Getpid()))
		expect(t, c, "still there")
		m.link()
		return
	}
	pid, _, err := c.Receive[int]()
	require.NoError(t, err)
	require.NoError(t, unix.Kill(pid, unix.SIGSTOP))
	require.NoError(t, c.Send("still there"))
	require.Eventually(t, func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		return strings.Contains(string(status), "stopped")
	}, time.Minute, time.Millisecond)

	const stop = 2*reach.Patience + time.Second
	start := time.Now()
	time.AfterFunc(stop, func() { _ = unix.Kill(pid, unix.SIGCONT) })
	m.link()
	require.GreaterOrEqual(t, time.Since(start), stop)
}

// Each connection closes with input unread, on a network that loses what it sent.
func TestLastWordsSurviveLoss(t *testing.T) {
	if !launch.Launched() {
		n := testnet.New(t, testnet.Options{Hosts: 2})
		n.Lose(5)
		n.RunTest(1, nil)
		return
	}
	m := joinAsRank(t, Options{})
	words := strings.Repeat("goodbye", 4000)
	for range 20 {
		c := m.link()
		if m.rank == 0 {
			require.NoError(t, c.Send(words))
		} else {
			_ = c.Send("never read") // the peer may have closed already
			expect(t, c, words)
		}
		require.NoError(t, c.Close())
	}
}

func TestAnotherUserIsRefused(t *testing.T) {
	if !launch.Launched() {
		runAsPair(t)
		return
	}
	m := joinAsRank(t, Options{})
	if m.rank == 1 {
		const nobody = 65534
		require.NoError(t, syscall.Seteuid(nobody))
		defer func() { require.NoError(t, syscall.Seteuid(0)) }()
		_, err := m.Dial(t.Context(), 0)
		require.ErrorContains(t, err, "belongs to user 0")

		// The listener refuses as well, though the dialler knows the secret.
		pass := reach.Pass{From: 1, Secret: m.secret, Version: Version}
		_, err = reach.Dial(t.Context(), []reach.Route{{Open: func(context.Context) (net.Conn, error) {
			return net.Dial("unix", m.socketName(listenerSocket, 0))
		}}}, pass)
		require.ErrorIs(t, err, reach.ErrUnreachable)
	}
	m.meet()
}
