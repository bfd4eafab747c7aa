// Package reach makes proven connections between ranks: it chooses local
// addresses, listens, races dials, and has both ends show that they know a secret.
package reach

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"syscall"
)

// maxAddresses bounds what a rank advertises, and so what a peer dials.
const maxAddresses = 16

// Loopback is the only address of a job on one host.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A hostAddress is one address of an interface that is up.
type hostAddress struct {
	addr   netip.Addr
	device string
	bridge bool
}

func (a hostAddress) String() string { return a.device + " " + a.addr.String() }

// Addresses returns this host's addresses that other hosts may reach, best
// first. Each of networks is an interface name, a pattern of names or a CIDR
// prefix, and a "^" before it excludes what it matches.
func Addresses(networks []string) ([]netip.Addr, error) {
	all, err := hostAddresses()
	if err != nil {
		return nil, err
	}
	return choose(all, networks)
}

// CheckNetworks reports the mistakes in networks that Addresses would, without
// requiring an address beyond loopback unless one is named.
func CheckNetworks(networks []string) error {
	wanted, _, err := parseNetworks(networks)
	if len(wanted) > 0 {
		_, err = Addresses(networks)
	}
	return err
}

func choose(all []hostAddress, networks []string) ([]netip.Addr, error) {
	wanted, excluded, err := parseNetworks(networks)
	if err != nil {
		return nil, err
	}
	usable := slices.DeleteFunc(slices.Clone(all), func(a hostAddress) bool {
		switch {
		case a.addr.Is6() && a.addr.IsLinkLocalUnicast(): // means nothing without the dialler's interface
			return true
		case excluded.index(a) >= 0:
			return true
		case len(wanted) > 0:
			return wanted.index(a) < 0
		}
		return a.addr.IsLoopback()
	})
	if len(usable) == 0 {
		if len(networks) == 0 {
			return nil, fmt.Errorf("no interface that is up has an address that other hosts can reach (this host has %v)", all)
		}
		return nil, fmt.Errorf("no interface that is up matches %q (this host has %v); name one as tcp:IFACE or tcp:CIDR in GOBTL_DEVICES", networks, all)
	}
	slices.SortStableFunc(usable, func(a, b hostAddress) int {
		return cmp.Or(cmp.Compare(wanted.index(a), wanted.index(b)), cmp.Compare(a.doubt(), b.doubt()))
	})
	var chosen []netip.Addr
	for _, a := range usable {
		if len(chosen) < maxAddresses && !slices.Contains(chosen, a.addr) {
			chosen = append(chosen, a.addr)
		}
	}
	return chosen, nil
}

// doubt grows with the chance that an address leads nowhere from another host.
func (a hostAddress) doubt() int {
	switch {
	case a.bridge:
		return 3
	case a.addr.IsLinkLocalUnicast():
		return 2
	case a.addr.Is6():
		return 1
	}
	return 0
}

// A selector matches addresses by network.
type selector []func(hostAddress) bool

func (s selector) index(a hostAddress) int {
	return slices.IndexFunc(s, func(matches func(hostAddress) bool) bool { return matches(a) })
}

func parseNetworks(networks []string) (wanted, excluded selector, err error) {
	for _, network := range networks {
		name, exclude := strings.CutPrefix(network, "^")
		matches, err := parseNetwork(name)
		switch {
		case err != nil:
			return nil, nil, fmt.Errorf("network %q is neither an interface such as eth1 nor a prefix such as 10.1.0.0/16: %w", network, err)
		case exclude:
			excluded = append(excluded, matches)
		default:
			wanted = append(wanted, matches)
		}
	}
	return wanted, excluded, nil
}

func parseNetwork(name string) (func(hostAddress) bool, error) {
	if strings.Contains(name, "/") {
		prefix, err := netip.ParsePrefix(name)
		return func(a hostAddress) bool { return prefix.Contains(a.addr) }, err
	}
	_, err := path.Match(name, "")
	return func(a hostAddress) bool {
		matched, _ := path.Match(name, a.device)
		return matched
	}, err
}

func hostAddresses() ([]hostAddress, error) {
	devices, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", NameLimit(err))
	}
	bridges, err := bridgeIndexes()
	if err != nil {
		return nil, fmt.Errorf("list bridges: %w", NameLimit(err))
	}
	var all []hostAddress
	for _, device := range devices {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := device.Addrs()
		if err != nil {
			return nil, fmt.Errorf("list the addresses of %s: %w", device.Name, NameLimit(err))
		}
		for _, a := range addrs {
			all = append(all, hostAddress{addrOf(a), device.Name, bridges[device.Index]})
		}
	}
	return all, nil
}

// addrOf converts an interface's address.
func addrOf(a net.Addr) netip.Addr {
	addr, _ := netip.AddrFromSlice(a.(*net.IPNet).IP)
	return addr.Unmap()
}

// bridgeIndexes asks netlink, because /sys may describe another network namespace.
func bridgeIndexes() (map[int]bool, error) {
	table, err := syscall.NetlinkRIB(syscall.RTM_GETLINK, syscall.AF_UNSPEC)
	if err != nil {
		return nil, err
	}
	links, err := syscall.ParseNetlinkMessage(table)
	if err != nil {
		return nil, err
	}
	const indexAt = 4 // in struct ifinfomsg
	bridges := map[int]bool{}
	for _, link := range links {
		attributes, _ := syscall.ParseNetlinkRouteAttr(&link) // none in the message that ends the table
		for _, a := range attributes {
			// The link's kind is the first attribute nested in its info.
			if a.Attr.Type == syscall.IFLA_LINKINFO && len(a.Value) > syscall.SizeofRtAttr &&
				bytes.HasPrefix(a.Value[syscall.SizeofRtAttr:], []byte("bridge\x00")) {
				bridges[int(binary.NativeEndian.Uint32(link.Data[indexAt:]))] = true
			}
		}
	}
	return bridges, nil
}
