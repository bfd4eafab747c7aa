//go:build system

package ibv

import (
	"context"
	"encoding/json"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func TestSoftRoCEPort(t *testing.T) {
	require.NoError(t, Hidden())
	attrs := openForTest(t, "rxe1", nil).Attributes()
	port := attrs.Port
	assert.NotZero(t, port.Width)
	assert.NotZero(t, port.Speed)
	port.Width, port.Speed = 0, 0
	assert.Equal(t, verbs.Port{
		Device: "rxe1", Number: 1, VendorID: 0xffffff, State: verbs.PortActive, LinkLayer: verbs.Ethernet,
		Transport: verbs.TransportIB, ActiveMTU: 4096, MaxMTU: 4096, NUMANode: -1,
	}, port)
	assert.Equal(t, "RoCE", attrs.Fabric)
	assert.Zero(t, attrs.Lockable)
}

func TestSoftRoCEBadSettings(t *testing.T) {
	_, err := tryOpen(t, "rxe0", func(c *verbs.Config) { c.GIDIndex = 9 })
	require.ErrorContains(t, err, "198.18.0.1 (GID 1, RoCE v2)")
	_, err = tryOpen(t, "rxe0", func(c *verbs.Config) { c.PartitionKey = 0x8001 })
	require.ErrorContains(t, err, "pkey is 0x8001, but its partition keys are [0xffff]")
	_, err = Open(verbs.Port{Device: "rxe0", Number: 2}, verbs.Config{})
	require.ErrorContains(t, err, "from 1 to 1")
}

func TestSoftRoCESettingsReachTheQueuePair(t *testing.T) {
	for _, via := range []verbs.ConnectVia{verbs.ConnectVerbs, verbs.ConnectRDMACM} {
		a := openForTest(t, "rxe0", func(c *verbs.Config) {
			c.Connect, c.Timeout, c.RetryCount, c.RNRRetry, c.MinRNRTimer, c.TrafficClass, c.ReadsInFlight = via, 17, 5, 3, 9, 96, 16
		})
		qa, qb := connected(t, a, openForTest(t, "rxe1", nil))
		prove(t, a, qa)
		assert.Equal(t, via == verbs.ConnectRDMACM, qb.(*qp).manager != nil)
		assert.Equal(t, []int{512, 512}, []int{qa.Granted().MTU, qb.Granted().MTU})
		assert.False(t, qa.Granted().Ordered)
		attr, err := qa.(*qp).handle.Query(sys.SetPath | sys.SetTimeout | sys.SetRetryCount | sys.SetRNRRetry | sys.SetMinRNRTimer | sys.SetReadsOut)
		require.NoError(t, err)
		assert.Equal(t, []uint8{17, 5, 3, 9, 96, 4, 1}, []uint8{
			attr.Timeout, attr.RetryCnt, attr.RnrRetry, attr.MinRnrTimer, attr.AhAttr.Grh.TrafficClass, attr.MaxRdAtomic, attr.AhAttr.Grh.SgidIndex,
		}, via)
	}
}

func TestSoftRoCEFollowsPeersGIDIndexToIPv6(t *testing.T) {
	findPort(t, "rxe0")
	run(t, "ip address add fd00:18::1/64 dev roce0 nodad")
	t.Cleanup(func() { run(t, "ip address delete fd00:18::1/64 dev roce0") })
	for _, via := range []verbs.ConnectVia{verbs.ConnectVerbs, verbs.ConnectRDMACM} {
		follower := openForTest(t, "rxe0", connectVia(via))
		gids := follower.(*device).self.GIDs
		ipv6 := gids[len(gids)-1]
		require.Equal(t, "fd00:18::1", ipv6.Addr.String())
		q, _ := connected(t, follower, openForTest(t, "rxe0", func(c *verbs.Config) { c.GIDIndex = ipv6.Index }))
		assert.Equal(t, ipv6, q.(*qp).route.source)
		prove(t, follower, q)
	}
}

func TestSoftRoCECompletionQueuesGrowAndShrink(t *testing.T) {
	dev := openForTest(t, "rxe0", func(c *verbs.Config) { c.CompletionDepth = 1 })
	var ends []verbs.QP
	for range 8 {
		a, b := connected(t, dev, dev)
		ends = append(ends, a, b)
	}
	require.Greater(t, len(dev.(*device).cqs), 2)
	want := 0
	for _, q := range ends {
		for range q.Granted().SendDepth {
			require.NoError(t, q.Post(probe))
			want++
		}
	}
	for range want {
		require.NoError(t, next(t, dev).Err)
	}
	for _, q := range ends {
		require.NoError(t, q.Close())
	}
	assert.Empty(t, dev.(*device).cqs)

	shared, err := dev.NewSharedQueue(500)
	require.NoError(t, err)
	sends := newQP(t, dev, dev, verbs.QPConfig{Shared: shared}).Granted().SendDepth
	cq := dev.(*device).cqs[0]
	assert.Equal(t, cq.handle.Depth()-shared.Depth()-sends, cq.free)
}

func TestSoftRoCEEmptyRead(t *testing.T) {
	dev := openForTest(t, *portA, nil)
	q, _ := connected(t, dev, dev)
	require.NoError(t, q.Post([]verbs.Work{{ID: 3, Op: verbs.OpRead, Signal: true}}))
	assert.Equal(t, verbs.Completion{ID: 3, QP: 1, Op: verbs.OpRead}, next(t, dev))
}

func altered(t *testing.T, q verbs.QP, change func(*address)) verbs.Address {
	self := q.(*qp).self
	change(&self)
	encoded, err := json.Marshal(self)
	require.NoError(t, err)
	return verbs.Address{Bytes: encoded}
}

func TestSoftRoCEListenerTurnsStrangersAway(t *testing.T) {
	a, b := openForTest(t, "rxe0", connectVia(verbs.ConnectRDMACM)), openForTest(t, "rxe1", nil)
	dialler, stranger := newQP(t, a, b, verbs.QPConfig{Initiator: true}), newQP(t, a, b, verbs.QPConfig{Initiator: true})
	listener := newQP(t, b, a, verbs.QPConfig{})
	var accepting sync.WaitGroup
	accepting.Go(func() { assert.NoError(t, listener.Connect(t.Context(), dialler.Address())) })
	assert.ErrorContains(t, stranger.Connect(t.Context(), altered(t, listener, func(a *address) { a.Secret = "guess" })), "REJECTED")
	assert.NoError(t, dialler.Connect(t.Context(), listener.Address()))
	accepting.Wait()
	prove(t, a, dialler)
}

func TestSoftRoCEOutOfReach(t *testing.T) {
	nobody := func(a *address) { a.IP = netip.MustParseAddr("198.18.0.99") } // on the guest's own link
	var connecting sync.WaitGroup
	for _, via := range []verbs.ConnectVia{verbs.ConnectVerbs, verbs.ConnectRDMACM} {
		a, b := openForTest(t, "rxe0", connectVia(via)), openForTest(t, "rxe1", nil)
		qa, qb := newQP(t, a, b, verbs.QPConfig{Initiator: true}), newQP(t, b, a, verbs.QPConfig{})
		for q, peer := range map[verbs.QP]verbs.Address{qa: altered(t, qb, nobody), qb: altered(t, qa, nobody)} {
			connecting.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				start := time.Now()
				err := q.Connect(ctx, peer)
				t.Log(time.Since(start), err)
				assert.ErrorContains(t, err, "198.18.0.99")
				assert.NoError(t, ctx.Err())
			})
		}
	}
	connecting.Wait()
}

func TestSoftRoCEWaitingConnectCanBeEnded(t *testing.T) {
	dev := openForTest(t, "rxe0", connectVia(verbs.ConnectRDMACM))
	silent := newQP(t, dev, dev, verbs.QPConfig{Initiator: true}).Address()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, newQP(t, dev, dev, verbs.QPConfig{}).Connect(ctx, silent), context.DeadlineExceeded)

	q := newQP(t, dev, dev, verbs.QPConfig{})
	time.AfterFunc(100*time.Millisecond, func() { assert.NoError(t, q.Close()) })
	require.ErrorIs(t, q.Connect(t.Context(), silent), os.ErrClosed)
}

func TestSoftRoCELowLockLimit(t *testing.T) {
	const nobody, limit = 65534, 256 << 10
	if os.Getuid() == 0 {
		child := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run", "^"+t.Name()+"$")
		child.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return
	}
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: limit, Max: limit}))
	dev := openForTest(t, "rxe0", nil)
	assert.Equal(t, limit, dev.Attributes().Lockable)
	_, allocErr := dev.Alloc(2 * limit)
	_, registerErr := dev.Register(make([]byte, 2*limit), verbs.Source)
	for _, err := range []error{allocErr, registerErr} {
		require.ErrorIs(t, err, verbs.ErrResources)
		require.ErrorContains(t, err, "limit is 256 KiB")
		require.ErrorContains(t, err, "ulimit -l")
	}
	alloc(t, dev, limit/2)
	q, _ := connected(t, dev, dev)
	prove(t, dev, q)
}

func TestSoftRoCEChildProcessesDuringTransfers(t *testing.T) {
	a, b := openForTest(t, "rxe0", connectVia(verbs.ConnectRDMACM)), openForTest(t, "rxe1", nil)
	qa, qb := newQP(t, a, b, verbs.QPConfig{Initiator: true}), newQP(t, b, a, verbs.QPConfig{})
	verbstest.Connect(t, qa, qb)
	source, err := a.Register(make([]byte, 64<<10), verbs.Source)
	require.NoError(t, err)
	target := alloc(t, b, len(source.Bytes))

	// A new user namespace makes Go use a real fork, with copy-on-write.
	for round, flags := range []uintptr{0, unix.CLONE_NEWUSER, 0} {
		for i := range source.Bytes {
			source.Bytes[i] = byte(i + round)
		}
		write := verbs.Work{Op: verbs.OpWrite, Signal: true, Local: []verbs.Segment{source.Segment(0, len(source.Bytes))}, Remote: target.Start}
		require.NoError(t, qa.Post([]verbs.Work{write}))
		child := exec.CommandContext(t.Context(), "ls", "-l", "/proc/self/fd")
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: flags}
		inherited, err := child.Output()
		require.NoError(t, err)
		assert.NotRegexp(t, "infiniband|anon_inode", string(inherited))
		require.NoError(t, next(t, a).Err)
		assert.Equal(t, source.Bytes, target.Bytes)
	}
}
