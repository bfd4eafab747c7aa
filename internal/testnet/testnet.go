// Package testnet builds test hosts: network namespaces with host names of
// their own, joined by a bridge that has a namespace to itself. Nothing touches
// the machine's own network, and nothing outlives the test's process.
//
// It needs root, iproute2, nftables and util-linux.
package testnet

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Interface is the name of every host's link to the bridge.
const Interface = "eth0"

// The networks of the hosts' addresses.
var (
	Subnet  = netip.MustParsePrefix("10.77.0.0/24")
	Subnet6 = netip.MustParsePrefix("fd77::/64")
)

// Options describe a network.
type Options struct {
	Hosts    int  // at most 200
	IPv6Only bool // otherwise IPv4 only; Hydra needs IPv4

	// Decoys gives each host two interfaces that come before the real one:
	// "docker0", a bridge with the same address everywhere, and "dead0", which
	// has an address of its own and swallows every packet.
	Decoys bool
}

// A Net is a set of hosts on a bridge.
type Net struct {
	Hosts []*Host

	// Switch holds the bridge. It has an address, and no fault cuts it off, so
	// a launcher belongs there.
	Switch *Host

	t testing.TB
}

// A Host is a pair of network and host name namespaces.
type Host struct {
	Name string
	Addr netip.Addr

	t   testing.TB
	pid string // of the process that keeps the namespaces alive
}

// New builds hosts named host0, host1 and so on, which last until the test ends.
func New(t testing.TB, o Options) *Net {
	t.Helper()
	require.True(t, o.Hosts >= 1 && o.Hosts <= 200, "a test network has 1 to 200 hosts, not %d", o.Hosts)
	subnet, flags := Subnet, ""
	if o.IPv6Only {
		subnet, flags = Subnet6, "nodad" // or the address would be unusable for a second or two
	}
	configure := func(h *Host, device string) {
		h.Shell(fmt.Sprintf("ip addr add %s/%d dev %s %s; ip link set dev %[3]s up", h.Addr, subnet.Bits(), device, flags))
	}

	n := &Net{t: t, Switch: newHost(t, "switch", nth(subnet, 254))}
	n.Switch.Shell("ip link add name bridge0 type bridge mcast_snooping 0")
	configure(n.Switch, "bridge0")
	for i := range o.Hosts {
		h := newHost(t, "host"+strconv.Itoa(i), nth(subnet, i+1))
		if o.Decoys {
			h.addDecoys(i)
		}
		n.Switch.Shell(fmt.Sprintf("ip link add name %s type veth peer name %s index 100%d netns %s; ip link set dev %[1]s master bridge0 up", h.Name, Interface, i, h.pid))
		configure(h, Interface)
		n.Hosts = append(n.Hosts, h)
	}
	return n
}

func nth(subnet netip.Prefix, n int) netip.Addr {
	addr := subnet.Addr()
	for range n {
		addr = addr.Next()
	}
	return addr
}

// newHost starts a process in new namespaces, which ends when its input does.
func newHost(t testing.TB, name string, addr netip.Addr) *Host {
	t.Helper()
	holder := exec.Command("unshare", "--net", "--uts", "sh", "-ec", `hostname "$0"; ip link set dev lo up; echo; exec cat`, name)
	var complaints strings.Builder
	holder.Stderr = &complaints
	input, err := holder.StdinPipe()
	require.NoError(t, err)
	output, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start(), "test hosts need util-linux")
	t.Cleanup(func() {
		input.Close()
		if err := holder.Wait(); err != nil {
			t.Errorf("%s: %v: %s", name, err, &complaints)
		}
	})
	_, err = bufio.NewReader(output).ReadByte()
	require.NoError(t, err, "test hosts need root and iproute2")
	return &Host{Name: name, Addr: addr, t: t, pid: strconv.Itoa(holder.Process.Pid)}
}

// addDecoys turns ARP off on dead0, so that a dial gets silence and not an early error.
func (h *Host) addDecoys(i int) {
	h.Shell(fmt.Sprintf(`
		ip link add name docker0 type bridge
		ip addr add 172.17.0.1/16 dev docker0
		ip link set dev docker0 up
		ip link add name dead0 address 02:00:00:00:00:01 type veth peer name dead1
		ip addr add 10.99.0.%d/24 dev dead0
		ip link set dev dead0 arp off up
		ip link set dev dead1 up`, i+1))
}

// enter is the command line that runs what follows it on the host, in the same process.
func (h *Host) enter() []string { return []string{"nsenter", "--target", h.pid, "--net", "--uts"} }

// Command prepares a program to run on the host. It is killed when ctx ends.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	line := append(append(h.enter(), program), args...)
	return exec.CommandContext(ctx, line[0], line[1:]...)
}

// Shell runs commands on the host and returns their output. The test fails if one does.
func (h *Host) Shell(script string) string {
	h.t.Helper()
	output, err := h.Command(h.t.Context(), "sh", "-ec", script).CombinedOutput()
	require.NoError(h.t, err, "on %s: %s\n%s", h.Name, script, output)
	return string(output)
}
