package ibv

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

// subnetBits is the length of the subnet prefix in an InfiniBand GID.
const subnetBits = 64

// locate reads the port's tables into d.self.
func (d *device) locate(port verbs.Port, attr sys.PortAttr) (err error) {
	host, _ := os.Hostname()
	reads := min(int32(max(d.config.ReadsInFlight, 1)), d.limits.MaxQpRdAtom, d.limits.MaxQpInitRdAtom)
	d.self = locator{
		Name:    port.String() + "@" + host,
		Fabric:  fabricOf(port),
		LID:     attr.Lid,
		Global:  port.LinkLayer == verbs.Ethernet || attr.Flags&sys.PortNeedsGRH != 0 || d.config.GIDIndex > 0,
		Reads:   uint8(reads),
		Managed: d.config.Connect == verbs.ConnectRDMACM || port.Transport == verbs.TransportIWARP,
	}
	interfaces, err := hostInterfaces()
	if err != nil {
		return err
	}
	gids := d.readGIDs(port.Number, int(attr.GidTblLen), interfaces)
	if d.self.Fabric == iWARP {
		if d.config.Connect == verbs.ConnectVerbs {
			return errors.New("iWARP connects only through librdmacm: set connect to auto or rdmacm")
		}
		d.self.IPs = interfaceIPs(interfaces, func(i hostInterface) bool { return i.carriesIWARP(gids) })
		return nil
	}
	if d.self.GIDs, err = offeredGIDs(gids, d.config.GIDIndex); err != nil {
		return err
	}
	keys := make([]uint16, attr.PkeyTblLen)
	for i := range keys {
		keys[i], _ = d.context.QueryPKey(port.Number, i) // an unreadable slot is an empty one
	}
	index, err := choosePKey(keys, d.config.PartitionKey)
	if err != nil {
		return err
	}
	d.pkeyIndex, d.self.PKey = uint16(index), keys[index]
	if d.self.Fabric == infiniBand {
		d.self.IPs = interfaceIPs(interfaces, func(i hostInterface) bool { return i.carriesIPoIB(gids[0], d.self.PKey) })
	}
	return nil
}

func fabricOf(port verbs.Port) fabric {
	switch {
	case port.Transport == verbs.TransportIWARP:
		return iWARP
	case port.LinkLayer == verbs.Ethernet:
		return roCE
	}
	return infiniBand
}

// readGIDs returns the slots that can be read and are in use. In a container
// they may start anywhere, but a queue pair can name only the first 256.
func (d *device) readGIDs(port, slots int, interfaces []hostInterface) (gids []endpoint) {
	attrs := fmt.Sprintf("%s/%s/ports/%d/gid_attrs", sysfs, d.name, port)
	for index := range min(slots, math.MaxUint8+1) {
		addr, err := d.context.QueryGID(port, index)
		if err != nil || d.self.Fabric.isEmptyGID(addr) {
			continue
		}
		gid := endpoint{Kind: kindIB, Addr: addr, Bits: subnetBits, Index: index}
		if d.self.Fabric == roCE {
			kind, err := readLine(attrs, "types", strconv.Itoa(index))
			if err != nil && !errors.Is(err, fs.ErrNotExist) { // kernels without the file have only v1
				continue
			}
			gid = endpoint{Kind: kindRoCEv1, Addr: addr.Unmap(), Index: index}
			if kind == string(kindRoCEv2) {
				gid.Kind = kindRoCEv2
			}
			name, _ := readLine(attrs, "ndevs", strconv.Itoa(index))
			if i := slices.IndexFunc(interfaces, func(i hostInterface) bool { return i.Name == name }); i >= 0 {
				gid.scope, gid.Bits = interfaces[i].Index, interfaces[i].prefixBits(gid.Addr)
			}
		}
		gids = append(gids, gid)
	}
	return gids
}

// isEmptyGID knows that a free slot may keep its subnet prefix. An iWARP GID is a MAC address and then zeros.
func (f fabric) isEmptyGID(gid netip.Addr) bool {
	prefixOnly := netip.PrefixFrom(gid, subnetBits).Masked().Addr() == gid
	return gid.IsUnspecified() || prefixOnly && (f == infiniBand || f == roCE && gid.IsLinkLocalUnicast())
}

// offeredGIDs returns the GID at index, or all of them if index is negative.
func offeredGIDs(gids []endpoint, index int) ([]endpoint, error) {
	if len(gids) == 0 {
		return nil, errors.New("it has no GID: give its network interface an address")
	}
	if index < 0 {
		return gids, nil
	}
	i := slices.IndexFunc(gids, func(gid endpoint) bool { return gid.Index == index })
	if i < 0 {
		return nil, fmt.Errorf("gid_index is %d, but its GIDs are %v", index, gids)
	}
	return gids[i : i+1], nil
}

// choosePKey returns the slot of a partition, whatever membership want names,
// and full membership if the table has both. A want of 0 is the first partition there.
func choosePKey(table []uint16, want uint16) (int, error) {
	present := slices.DeleteFunc(slices.Clone(table), func(key uint16) bool { return key&^fullMember == 0 })
	if len(present) == 0 {
		return 0, errors.New("it is in no partition: check the subnet manager")
	}
	if want == 0 {
		want = present[0]
	}
	for _, key := range []uint16{want | fullMember, want &^ fullMember} {
		if slices.Contains(present, key) {
			return slices.Index(table, key), nil
		}
	}
	return 0, fmt.Errorf("pkey is %#04x, but its partition keys are %#04x", want, present)
}

// A hostInterface is a network interface that is up.
type hostInterface struct {
	net.Interface
	prefixes []netip.Prefix
}

func hostInterfaces() ([]hostInterface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var up []hostInterface
	for _, candidate := range all {
		if candidate.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := candidate.Addrs()
		if err != nil {
			return nil, err
		}
		found := hostInterface{Interface: candidate}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				found.prefixes = append(found.prefixes, prefix)
			}
		}
		up = append(up, found)
	}
	return up, nil
}

func (i hostInterface) prefixBits(addr netip.Addr) int {
	for _, prefix := range i.prefixes {
		if prefix.Addr() == addr {
			return prefix.Bits()
		}
	}
	return 0
}

// carriesIWARP reports whether the interface has the MAC address that one of gids starts with.
func (i hostInterface) carriesIWARP(gids []endpoint) bool {
	return len(i.HardwareAddr) > 0 && slices.ContainsFunc(gids, func(gid endpoint) bool {
		return bytes.HasPrefix(gid.Addr.AsSlice(), i.HardwareAddr)
	})
}

// carriesIPoIB reports whether the interface runs over the port with gid, in
// key's partition. Its hardware address ends in the port's GUID.
func (i hostInterface) carriesIPoIB(gid endpoint, key uint16) bool {
	if !bytes.HasSuffix(i.HardwareAddr, gid.Addr.AsSlice()[subnetBits/8:]) {
		return false
	}
	text, _ := readLine("/sys/class/net", i.Name, "pkey")
	own, err := strconv.ParseUint(text, 0, 16)
	return err != nil || uint16(own)|fullMember == key|fullMember
}

func interfaceIPs(interfaces []hostInterface, onPort func(hostInterface) bool) (ips []endpoint) {
	for _, i := range interfaces {
		if onPort(i) {
			for _, prefix := range i.prefixes {
				ips = append(ips, endpoint{Kind: kindIP, Addr: prefix.Addr(), Bits: prefix.Bits(), scope: i.Index})
			}
		}
	}
	return ips
}
