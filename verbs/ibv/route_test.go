package ibv

import (
	"encoding/json"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// table makes endpoints of entries such as "v2 10.0.0.1/24", numbered from 12 as in a container.
func table(entries ...string) (gids []endpoint) {
	kinds := map[string]endpointKind{"v1": kindRoCEv1, "v2": kindRoCEv2, "ib": kindIB, "ip": kindIP}
	for i, entry := range entries {
		kind, text, _ := strings.Cut(entry, " ")
		prefix := netip.MustParsePrefix(text)
		gids = append(gids, endpoint{Kind: kinds[kind], Addr: prefix.Addr(), Bits: prefix.Bits(), Index: 12 + i})
	}
	return gids
}

func roceWith(entries ...string) locator {
	return locator{Name: "roce", Fabric: roCE, PKey: 0xffff, GIDs: table(entries...)}
}

func noRoute(netip.Addr) netip.Addr { return netip.Addr{} }

func TestGIDChoice(t *testing.T) {
	for name, c := range map[string]struct {
		mine, theirs []string
		want         int // a place in mine
	}{
		"v2 and IPv4 in the usual table": {
			[]string{"v1 fe80::1/64", "v2 fe80::1/64", "v1 10.0.0.1/24", "v2 10.0.0.1/24"},
			[]string{"v1 fe80::2/64", "v2 fe80::2/64", "v1 10.0.0.2/24", "v2 10.0.0.2/24"}, 3,
		},
		"routed before link-local": {
			[]string{"v2 fe80::1/64", "v2 169.254.0.1/16", "v2 10.0.0.1/24"},
			[]string{"v2 fe80::2/64", "v2 169.254.0.2/16", "v2 10.9.0.2/24"}, 2,
		},
		"the peer's subnet":           {[]string{"v2 10.0.0.1/24", "v2 10.1.0.1/24"}, []string{"v2 10.1.0.2/24"}, 1},
		"IPv6 alone":                  {[]string{"v2 fe80::1/64", "v2 fd00::1/64"}, []string{"v2 fe80::2/64", "v2 fd01::2/64"}, 1},
		"IPv6 on link before routing": {[]string{"v2 10.0.0.1/24", "v2 fd00::1/64"}, []string{"v2 10.9.0.2/24", "v2 fd00::2/64"}, 1},
		"v1 for a peer with no v2":    {[]string{"v2 10.0.0.1/24", "v1 10.0.0.1/24"}, []string{"v1 10.0.0.2/24"}, 1},
		"link-local as a last resort": {[]string{"v2 10.0.0.1/24", "v2 fe80::1/64"}, []string{"v2 fe80::2/64"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			self := roceWith(c.mine...)
			for _, initiator := range []bool{true, false} {
				got, err := chooseRoute(self, roceWith(c.theirs...), initiator, noRoute)
				require.NoError(t, err)
				assert.Equal(t, self.GIDs[c.want], got.source)
			}
		})
	}
}

func TestRoutingTableBreaksTies(t *testing.T) {
	self := roceWith("v2 10.0.0.1/24", "v1 10.1.0.1/24", "v2 10.1.0.1/24")
	got, err := chooseRoute(self, roceWith("v1 10.9.0.2/24", "v2 10.9.0.2/24"), true, func(netip.Addr) netip.Addr { return self.GIDs[2].Addr })
	require.NoError(t, err)
	assert.Equal(t, self.GIDs[2], got.source)

	loopback := netip.MustParseAddr("127.0.0.1")
	assert.Equal(t, loopback, kernelSource(loopback))
}

func TestBothEndsChooseAlike(t *testing.T) {
	port := func(t *rapid.T, host string) locator {
		return roceWith(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
			subnet := rapid.SampledFrom([]string{"10.0.0.H/24", "10.1.0.H/24", "10.2.0.H/24", "fd00::H/64", "fd01::H/64", "fe80::H/64"})
			return rapid.SampledFrom([]string{"v1 ", "v2 "}).Draw(t, "kind") + strings.ReplaceAll(subnet.Draw(t, "subnet"), "H", host)
		}), 1, 6).Draw(t, "table")...)
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := port(t, "1"), port(t, "2")
		encoded, err := json.Marshal(b)
		require.NoError(t, err)
		carried, err := decode[locator](encoded, "locator")
		require.NoError(t, err)

		fromA, errA := chooseRoute(a, carried, true, noRoute)
		fromB, errB := chooseRoute(b, a, false, noRoute)
		require.Equal(t, errA == nil, errB == nil)
		if errA == nil {
			best := rankPairs(a.GIDs, b.GIDs, true)[0]
			assert.Equal(t, [2]endpoint{best.mine, best.theirs}, [2]endpoint{fromA.source, fromB.source})
		}
	})
}

func TestPairsThatCannotTalk(t *testing.T) {
	ib := func(key uint16, gid string) locator {
		return locator{Name: "ib", Fabric: infiniBand, PKey: key, GIDs: table("ib " + gid)}
	}
	managed := ib(0xffff, "fe80::2/64")
	managed.Managed = true
	for want, ends := range map[string][2]locator{
		"0x8001 and 0x8002 are of different partitions": {ib(0x8001, "fe80::1/64"), ib(0x8002, "fe80::2/64")},
		"0x7fff and 0x7fff are both of limited members": {ib(0x7fff, "fe80::1/64"), ib(0x7fff, "fe80::2/64")},
		"on InfiniBand and the other on RoCE":           {ib(0xffff, "fe80::1/64"), roceWith("v2 10.0.0.1/24")},
		"different InfiniBand subnets":                  {ib(0xffff, "fe80::1/64"), ib(0xffff, "fec0::2/64")},
		"librdmacm needs an IP address":                 {ib(0xffff, "fe80::1/64"), managed},
		"10.0.0.1 (GID 12, RoCE v2)":                    {roceWith("v2 10.0.0.1/24"), roceWith("v2 fd00::2/64", "v1 10.0.0.2/24")},
	} {
		_, err := chooseRoute(ends[0], ends[1], true, noRoute)
		require.ErrorContains(t, err, want)
	}
	_, err := chooseRoute(ib(0x0001, "fe80::1/64"), ib(0x8001, "fe80::2/64"), true, noRoute)
	require.NoError(t, err, "a limited member talks to a full one")
}

func TestEitherEndSelectsLibrdmacm(t *testing.T) {
	a := locator{Fabric: infiniBand, PKey: 0xffff, GIDs: table("ib fe80::1/64"), IPs: table("ip 10.0.0.1/24")}
	b := a
	b.Managed = true
	for _, ends := range [][2]locator{{a, b}, {b, a}} {
		got, err := chooseRoute(ends[0], ends[1], true, noRoute)
		require.NoError(t, err)
		assert.Equal(t, route{a.IPs[0], true}, got)
	}
}

func TestGIDIndex(t *testing.T) {
	gids := table("v2 fe80::1/64", "v2 10.0.0.1/24")
	offered, err := offeredGIDs(gids, 12)
	require.NoError(t, err)
	assert.Equal(t, gids[:1], offered)
	offered, err = offeredGIDs(gids, -1)
	require.NoError(t, err)
	assert.Equal(t, gids, offered)
	_, err = offeredGIDs(gids, 0)
	require.EqualError(t, err, "gid_index is 0, but its GIDs are [fe80::1 (GID 12, RoCE v2) 10.0.0.1 (GID 13, RoCE v2)]")
	_, err = offeredGIDs(nil, -1)
	require.ErrorContains(t, err, "no GID")
}

func TestEmptyGIDSlots(t *testing.T) {
	assert.True(t, roCE.isEmptyGID(netip.MustParseAddr("::")))
	assert.True(t, roCE.isEmptyGID(netip.MustParseAddr("fe80::")))
	assert.True(t, infiniBand.isEmptyGID(netip.MustParseAddr("fec0::")))
	assert.False(t, roCE.isEmptyGID(netip.MustParseAddr("fd00::")))
	assert.False(t, iWARP.isEmptyGID(netip.MustParseAddr("7:4300:1122::")))
}

func TestPartitionKeyChoice(t *testing.T) {
	keys := []uint16{0, 0x8000, 0x7fff, 0x0001, 0x8001, 0x0002}
	for want, slot := range map[uint16]int{0: 2, 0xffff: 2, 0x0001: 4, 0x8001: 4, 0x8002: 5} {
		got, err := choosePKey(keys, want)
		require.NoError(t, err)
		assert.Equal(t, slot, got, "%#x", want)
	}
	_, err := choosePKey(keys, 3)
	require.EqualError(t, err, "pkey is 0x0003, but its partition keys are [0x7fff 0x0001 0x8001 0x0002]")
	_, err = choosePKey(keys[:2], 0)
	require.ErrorContains(t, err, "no partition")
}

func TestInterfacesOfAPort(t *testing.T) {
	with := func(hardware string) hostInterface {
		addr, err := net.ParseMAC(hardware)
		require.NoError(t, err)
		return hostInterface{Name: "made-up", HardwareAddr: addr}
	}
	ipoib, ethernet := with("00:00:10:49:fe:80:00:00:00:00:00:00:00:02:c9:03:00:0a:0b:0c"), with("00:07:43:00:11:22")
	ib, iwarp := table("ib fe80::2:c903:a:b0c/64", "ib fe80::2:c903:a:b0d/64"), table("ib 7:4300:1122::/64")
	assert.True(t, ipoib.carriesIPoIB(ib[0], 0xffff))
	assert.False(t, ipoib.carriesIPoIB(ib[1], 0xffff))
	assert.False(t, ethernet.carriesIPoIB(ib[0], 0xffff))
	assert.True(t, ethernet.carriesIWARP(iwarp))
	assert.False(t, hostInterface{}.carriesIWARP(iwarp))
}
