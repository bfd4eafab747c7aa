//go:build system

package ibv

import (
	"flag"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

var (
	portA = flag.String("port-a", "rxe0", "the port at one end of the conformance tests")
	portB = flag.String("port-b", "rxe1", "the port at the other end")
)

const patience = 30 * time.Second

var small = verbs.Capacity{SendDepth: 7, RecvDepth: 7, Gather: 2, Inline: 64}

func TestSoftRoCEOnePort(t *testing.T) { conform(t, *portA, *portA, verbs.ConnectAuto) }

func TestSoftRoCETwoPorts(t *testing.T) { conform(t, *portA, *portB, verbs.ConnectAuto) }

// Only one end asks for librdmacm, which is enough.
func TestSoftRoCEThroughLibrdmacm(t *testing.T) { conform(t, *portA, *portB, verbs.ConnectRDMACM) }

func conform(t *testing.T, a, b string, via verbs.ConnectVia) {
	verbstest.Run(t, func(t *testing.T) (verbs.Device, verbs.Device) {
		return open(t, a, nil), open(t, b, connectVia(via))
	})
}

func connectVia(via verbs.ConnectVia) func(*verbs.Config) {
	return func(c *verbs.Config) { c.Connect = via }
}

func findPort(t *testing.T, name string) verbs.Port {
	ports, err := Ports()
	require.NoError(t, err)
	i := slices.IndexFunc(ports, func(p verbs.Port) bool { return p.String() == name })
	require.GreaterOrEqual(t, i, 0, "no %s in %v (%v): run under scripts/with-softroce", name, ports, Hidden())
	return ports[i]
}

func tryOpen(t *testing.T, name string, adjust func(*verbs.Config)) (verbs.Device, error) {
	config := verbs.Config{
		Log: zerolog.Nop(), CompletionDepth: 1024, GIDIndex: -1,
		Timeout: 18, RetryCount: 7, RNRRetry: 7, MinRNRTimer: 12, ReadsInFlight: 4,
	}
	if adjust != nil {
		adjust(&config)
	}
	return Open(findPort(t, name), config)
}

func open(t *testing.T, name string, adjust func(*verbs.Config)) verbs.Device {
	dev, err := tryOpen(t, name, adjust)
	require.NoError(t, err)
	return dev
}

// openForTest leaves it to the device's Close to close whatever the test made.
func openForTest(t *testing.T, name string, adjust func(*verbs.Config)) verbs.Device {
	dev := open(t, name, adjust)
	t.Cleanup(func() { assert.NoError(t, dev.Close()) })
	return dev
}

func newQP(t *testing.T, dev, peer verbs.Device, config verbs.QPConfig) verbs.QP {
	if config.Capacity == (verbs.Capacity{}) {
		config.Capacity = small
	}
	config.MTU, config.Peer = 512, peer.Attributes().Locator
	q, err := dev.NewQP(config)
	require.NoError(t, err)
	return q
}

func connected(t *testing.T, a, b verbs.Device) (verbs.QP, verbs.QP) {
	qa, qb := newQP(t, a, b, verbs.QPConfig{Tag: 1, Initiator: true}), newQP(t, b, a, verbs.QPConfig{Tag: 2})
	verbstest.Connect(t, qa, qb)
	return qa, qb
}

func alloc(t *testing.T, dev verbs.Device, n int) *verbs.Region {
	region, err := dev.Alloc(n)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, region.Close()) })
	return region
}

// next sleeps on the device until it has a completion.
func next(t *testing.T, dev verbs.Device) verbs.Completion {
	t.Helper()
	var out [1]verbs.Completion
	for {
		require.NoError(t, dev.Arm())
		if dev.Poll(out[:]) == 1 {
			return out[0]
		}
		require.True(t, readable(dev, patience), "nothing completed")
	}
}

func readable(dev verbs.Device, within time.Duration) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(dev.Descriptor()), Events: unix.POLLIN}}, int(within.Milliseconds())); err == nil {
			return n > 0
		}
	}
}

var probe = []verbs.Work{{Op: verbs.OpWrite, Signal: true}}

func prove(t *testing.T, dev verbs.Device, q verbs.QP) {
	t.Helper()
	require.NoError(t, q.Post(probe))
	require.NoError(t, next(t, dev).Err)
}

func run(t *testing.T, commands ...string) {
	for _, command := range commands {
		words := strings.Fields(command)
		output, err := exec.Command(words[0], words[1:]...).CombinedOutput()
		require.NoError(t, err, "%s: %s", command, output)
	}
}
