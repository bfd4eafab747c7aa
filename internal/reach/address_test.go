package reach

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestChoose(t *testing.T) {
	on := func(device, addr string) hostAddress {
		return hostAddress{netip.MustParseAddr(addr), device, device == "docker0"}
	}
	host := []hostAddress{
		on("lo", "127.0.0.1"), on("docker0", "172.17.0.1"), on("usb0", "169.254.0.2"),
		on("eth0", "fd00::1"), on("eth0", "fe80::1"), on("eth0", "10.0.0.1"), on("ib0", "10.1.0.1"),
	}
	for _, c := range []struct {
		networks      []string
		want, failure string
	}{
		{want: "[10.0.0.1 10.1.0.1 fd00::1 169.254.0.2 172.17.0.1]"},
		{networks: []string{"eth0"}, want: "[10.0.0.1 fd00::1]"},
		{networks: []string{"ib*", "eth0"}, want: "[10.1.0.1 10.0.0.1 fd00::1]"},
		{networks: []string{"fd00::/8"}, want: "[fd00::1]"},
		{networks: []string{"10.0.0.0/8", "^eth0"}, want: "[10.1.0.1]"},
		{networks: []string{"^eth0", "^172.16.0.0/12"}, want: "[10.1.0.1 169.254.0.2]"},
		{networks: []string{"lo"}, want: "[127.0.0.1]"},
		{networks: []string{"eth9"}, failure: "ib0 10.1.0.1"},
		{networks: []string{"10.0.0.0/33"}, failure: `"10.0.0.0/33" is neither`},
		{networks: []string{"eth["}, failure: `"eth[" is neither`},
	} {
		got, err := choose(host, c.networks)
		if c.failure != "" {
			require.ErrorContains(t, err, c.failure)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, c.want, fmt.Sprint(got), "%q", c.networks)
	}
	_, err := choose(host[:1], nil)
	require.ErrorContains(t, err, "other hosts can reach")
}

func TestPortRange(t *testing.T) {
	loopback := []netip.Addr{Loopback}
	taken, at, err := ListenTCP(loopback, 0, 0)
	require.NoError(t, err)
	defer taken.Close()
	require.Equal(t, netip.AddrPortFrom(Loopback, at.Port).String(), taken.Addr().String())

	_, _, err = ListenTCP(loopback, at.Port, at.Port)
	require.ErrorIs(t, err, unix.EADDRINUSE)
	require.ErrorContains(t, err, "tcp_port_range")

	other, next, err := ListenTCP(loopback, at.Port-50, at.Port)
	require.NoError(t, err)
	defer other.Close()
	require.InDelta(t, at.Port-25, next.Port, 25)

	_, _, err = ListenTCP(loopback, 9, 8)
	require.ErrorContains(t, err, "not a range")
}
