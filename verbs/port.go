package verbs

import (
	"strconv"
	"strings"
)

// A Port describes a device before it is opened, whether it was found on this
// host or in saved text. A zero field is unknown, unless it says otherwise.
type Port struct {
	Device    string // "mlx5_0", "shm", "tcp" or "model:qlogic"
	Number    int    // from 1
	VendorID  uint32
	PartID    uint32
	State     PortState
	LinkLayer LinkLayer
	Transport Transport
	ActiveMTU int // bytes
	MaxMTU    int
	Width     WidthCode
	Speed     SpeedCode
	NUMANode  int // -1 if unknown
}

// String is the port's name in GOBTL_DEVICES. The first port goes by its device's name.
func (p Port) String() string {
	if p.Number <= 1 {
		return p.Device
	}
	return p.Device + ":" + strconv.Itoa(p.Number)
}

// Vendor ids of the devices that are not adapters. An adapter's has 24 bits.
const (
	VendorSHM uint32 = 0x1000001
	VendorTCP uint32 = 0x1000002
)

// IsAdapter reports whether a vendor id is that of an adapter, or of a model of one.
func IsAdapter(vendor uint32) bool { return vendor < 1<<24 }

// IsModel reports whether a device's name is that of a model, which only stands in for an adapter.
func IsModel(device string) bool { return strings.HasPrefix(device, "model:") }

// PortState is a port's logical state.
type PortState string

// Only an active port carries data.
const (
	PortDown   PortState = "down"
	PortInit   PortState = "init"
	PortArmed  PortState = "armed"
	PortActive PortState = "active"
)

// LinkLayer is the wire under an adapter's port.
type LinkLayer string

// The link layers of adapters.
const (
	InfiniBand LinkLayer = "InfiniBand"
	Ethernet   LinkLayer = "Ethernet"
)

// Transport is the protocol that an adapter speaks.
type Transport string

// RoCE is TransportIB on Ethernet.
const (
	TransportIB    Transport = "InfiniBand"
	TransportIWARP Transport = "iWARP"
	TransportOther Transport = "other" // EFA and usNIC, which have no RC queue pairs
)

// WidthCode is a port's active_width: 1, 2, 4, 8 and 16 mean 1, 4, 8, 12 and 2 lanes.
type WidthCode uint8

// SpeedCode is a port's active_speed: one bit, from 1 for SDR to 256 for XDR.
type SpeedCode uint32
