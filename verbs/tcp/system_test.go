//go:build system

package tcp

import (
	"bytes"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/internal/launch"
	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/internal/testnet"
	"github.com/gobtl/gobtl/verbs"
)

// A rank is this process as one of two, each on a test host.
type rank struct {
	end
	exchange launch.Exchange
	other    verbs.Address
}

func newRank(t *testing.T, config verbs.Config) rank {
	x, err := launch.Detect(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, x.Close()) })
	r := rank{end: newEnd(t, openForTest(t, config), x.Rank() == 0), exchange: x}
	r.other.Bytes = r.swap("qp", r.Address().Bytes)
	return r
}

func (r rank) swap(key string, ours []byte) []byte {
	require.NoError(r.t, r.exchange.Publish(r.t.Context(), key, ours))
	r.meet()
	theirs, err := r.exchange.Lookup(r.t.Context(), 1-r.exchange.Rank(), key)
	require.NoError(r.t, err)
	return theirs
}

func (r rank) meet()          { require.NoError(r.t, r.exchange.Barrier(r.t.Context())) }
func (r rank) connect() error { return r.Connect(r.t.Context(), r.other) }

// trade sends n bytes each way.
func (r rank) trade(n int) {
	inbox := r.expect(n)
	r.post(verbs.Work{Op: verbs.OpSend, Signal: true, Local: gather(noise(r.exchange.Rank(), n))})
	for range 2 {
		require.NoError(r.t, r.next().Err)
	}
	require.True(r.t, bytes.Equal(noise(1-r.exchange.Rank(), n), inbox))
	r.meet()
}

func TestAcrossHosts(t *testing.T) {
	shut := func(host int) func(*testnet.Net) {
		return func(n *testnet.Net) { n.Hosts[host].Firewall(1, 2) }
	}
	for name, c := range map[string]struct {
		testnet.Options
		verbs.Config
		fault func(*testnet.Net)
	}{
		"Decoys":        {Options: testnet.Options{Decoys: true}},
		"IPv6":          {Options: testnet.Options{IPv6Only: true}},
		"Interface":     {Options: testnet.Options{Decoys: true}, Config: verbs.Config{Networks: []string{"eth0"}}},
		"Prefix":        {Options: testnet.Options{Decoys: true}, Config: verbs.Config{Networks: []string{"10.77.0.0/24"}}},
		"Loss":          {fault: func(n *testnet.Net) { n.Lose(2) }},
		"InitiatorShut": {fault: shut(0)},
		"FollowerShut":  {fault: shut(1)},
		"PortRange": {Config: verbs.Config{LowPort: 7000, HighPort: 7003}, fault: func(n *testnet.Net) {
			for _, h := range n.Hosts {
				h.Firewall(7000, 7003)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if !launch.Launched() {
				c.Hosts = 2
				n := testnet.New(t, c.Options)
				if c.fault != nil {
					c.fault(n)
				}
				n.RunTest(1, nil)
				return
			}
			r := newRank(t, c.Config)
			require.NoError(t, r.connect())
			r.trade(4 << 20)
		})
	}
}

func TestUnreachablePeerFailsBothEnds(t *testing.T) {
	if !launch.Launched() {
		t.Parallel()
		testnet.New(t, testnet.Options{Hosts: 2, Decoys: true}).RunTest(1, nil)
		return
	}
	r := newRank(t, verbs.Config{Networks: []string{"dead0"}})
	start := time.Now()
	err := r.connect()
	require.ErrorIs(t, err, reach.ErrUnreachable)
	require.ErrorContains(t, err, "10.99.0.")
	require.Less(t, time.Since(start), 2*dialTimeout+2*time.Second)
	r.meet()
}

// One rank is stopped while the other connects, and again while its window is full.
func TestStoppedPeerIsNoError(t *testing.T) {
	for stopped, name := range []string{"Initiator", "Follower"} {
		t.Run(name, func(t *testing.T) {
			if !launch.Launched() {
				t.Parallel()
				testnet.New(t, testnet.Options{Hosts: 2, Decoys: true}).RunTest(1, nil)
				return
			}
			r := newRank(t, verbs.Config{})
			peer, err := strconv.Atoi(string(r.swap("pid", []byte(strconv.Itoa(os.Getpid())))))
			require.NoError(t, err)
			stopFor := func(d time.Duration) {
				if r.exchange.Rank() == stopped {
					require.NoError(t, unix.Kill(os.Getpid(), unix.SIGSTOP))
					return
				}
				time.Sleep(time.Second) // for the peer to stop
				time.AfterFunc(d, func() { _ = unix.Kill(peer, unix.SIGCONT) })
			}
			stopFor(2 * dialTimeout)
			require.NoError(t, r.connect())
			r.meet()
			stopFor(reach.Patience + 3*time.Second)
			r.trade(32 << 20)
		})
	}
}
