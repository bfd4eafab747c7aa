package ibv

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

// A fabric is a kind of network, as verbs.Attributes names it.
type fabric string

const (
	infiniBand fabric = "InfiniBand"
	roCE       fabric = "RoCE"
	iWARP      fabric = "iWARP"
)

// A partition key is a 15-bit partition and one bit for full membership.
const fullMember = 0x8000

// A locator is what a peer must know of a port to choose its own end of a path.
type locator struct {
	Name    string // the port and its host, for messages
	Fabric  fabric
	LID     uint16
	Global  bool // its packets need a global route header
	PKey    uint16
	Reads   uint8      // most reads in flight, either way
	Managed bool       // it wants librdmacm
	GIDs    []endpoint `json:",omitempty"`
	IPs     []endpoint `json:",omitempty"` // for librdmacm, where they are not the GIDs
}

// An endpoint is a GID or an IP address of a port.
type endpoint struct {
	Kind  endpointKind
	Addr  netip.Addr
	Bits  int // of its subnet's prefix; 0 if unknown
	Index int // in the GID table

	scope int // the index of its network interface; 0 if unknown
}

// Only endpoints of one kind reach each other.
type endpointKind string

const (
	kindIB     endpointKind = "InfiniBand"
	kindRoCEv1 endpointKind = "RoCE v1"
	kindRoCEv2 endpointKind = "RoCE v2"
	kindIP     endpointKind = "IP"
)

func (e endpoint) String() string {
	if e.Kind == kindIP {
		return e.Addr.String()
	}
	return fmt.Sprintf("%s (GID %d, %s)", e.Addr, e.Index, e.Kind)
}

func (e endpoint) hasOnLink(other endpoint) bool {
	return e.Bits > 0 && netip.PrefixFrom(e.Addr, e.Bits).Contains(other.Addr)
}

// A route is this end's half of a path.
type route struct {
	source  endpoint
	managed bool // through librdmacm
}

// chooseRoute refuses two ports that cannot talk, and otherwise picks this
// end's endpoint. Both ends rank the same pairs in the same order, so their
// picks fit together. Where a router lies between, sourceFor breaks the tie.
func chooseRoute(self, peer locator, initiator bool, sourceFor func(netip.Addr) netip.Addr) (route, error) {
	refuse := func(format string, args ...any) (route, error) {
		return route{}, fmt.Errorf("%s cannot talk to %s: %s", self.Name, peer.Name, fmt.Sprintf(format, args...))
	}
	switch {
	case self.Fabric != peer.Fabric:
		return refuse("one is on %s and the other on %s", self.Fabric, peer.Fabric)
	case (self.PKey^peer.PKey)&^fullMember != 0:
		return refuse("partition keys %#04x and %#04x are of different partitions; set pkey to one that both have", self.PKey, peer.PKey)
	case self.Fabric != iWARP && (self.PKey|peer.PKey)&fullMember == 0:
		return refuse("partition keys %#04x and %#04x are both of limited members; set pkey to one of which either is a full member", self.PKey, peer.PKey)
	}
	managed := self.Managed || peer.Managed
	mine, theirs := self.GIDs, peer.GIDs
	if managed && self.Fabric != roCE {
		if mine, theirs = self.IPs, peer.IPs; len(mine) == 0 || len(theirs) == 0 {
			return refuse("librdmacm needs an IP address on each port's interface, and they have %v and %v", mine, theirs)
		}
	}
	pairs := rankPairs(mine, theirs, initiator)
	if len(pairs) == 0 {
		return refuse("no two of %v and %v are alike in type and family; check gid_index and the interfaces' addresses", mine, theirs)
	}
	best := pairs[0]
	if best.routed && best.mine.Kind == kindIB {
		return refuse("%s and %s are on different InfiniBand subnets", best.mine, best.theirs)
	}
	if best.routed {
		source := sourceFor(best.theirs.Addr)
		if i := slices.IndexFunc(pairs, func(p pair) bool { return p.mine.Addr == source && p.compare(best) == 0 }); i >= 0 {
			best = pairs[i]
		}
	}
	return route{best.mine, managed}, nil
}

// A pair is two endpoints that may reach each other.
type pair struct {
	mine, theirs endpoint
	routed       bool // they share no subnet
}

// rankPairs lists the pairs, best first. Among equals, the initiator's table decides.
func rankPairs(mine, theirs []endpoint, initiator bool) (pairs []pair) {
	first, second := mine, theirs
	if !initiator {
		first, second = theirs, mine
	}
	for _, a := range first {
		for _, b := range second {
			if a.Kind != b.Kind || a.Addr.Is4() != b.Addr.Is4() || a.isLinkLocal() != b.isLinkLocal() {
				continue
			}
			p := pair{a, b, !a.hasOnLink(b) && !b.hasOnLink(a)}
			if !initiator {
				p.mine, p.theirs = b, a
			}
			pairs = append(pairs, p)
		}
	}
	slices.SortStableFunc(pairs, pair.compare)
	return pairs
}

// isLinkLocal leaves out InfiniBand, whose default subnet prefix looks the same.
func (e endpoint) isLinkLocal() bool { return e.Kind != kindIB && e.Addr.IsLinkLocalUnicast() }

// compare orders pairs by their flaws, the gravest first.
func (p pair) compare(other pair) int {
	return cmp.Or(
		lastIf(p.mine.Kind == kindRoCEv1, other.mine.Kind == kindRoCEv1),
		lastIf(p.mine.isLinkLocal(), other.mine.isLinkLocal()),
		lastIf(p.routed, other.routed),
		lastIf(p.mine.Addr.Is6(), other.mine.Addr.Is6()),
	)
}

func lastIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// kernelSource is the address from which the kernel would send to destination,
// or the zero one if it has no route. Connecting a UDP socket sends nothing.
func kernelSource(destination netip.Addr) netip.Addr {
	const roCEPort = 4791
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(destination, roCEPort)))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}
