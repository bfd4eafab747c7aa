package model

import (
	"github.com/gobtl/gobtl/internal/mem"
	"github.com/gobtl/gobtl/verbs"
)

// A profile is what sets one model apart.
type profile struct {
	name         string
	vendor, part uint32
	mtu, maxMTU  int
	speed        verbs.SpeedCode // of each of four lanes
	iWARP        bool            // so no immediate data

	advertised  verbs.Capacity
	takes       verbs.Capacity      // more than this is refused
	inline      func(asked int) int // what is granted, if not what was asked
	sharedDepth int
	maxMessage  int
	lockable    int

	ordered  bool // promises that incoming bytes land in order
	scatters bool // makes sure that they do not
	fickle   bool // refuses one registration in four
}

const (
	mellanox = 0x02c9

	sdr, ddr, qdr, fdr, edr verbs.SpeedCode = 1, 2, 4, 16, 32
)

var profiles = []profile{
	qlogic("qlogic", 0x1175),
	qlogic("qlogic-pcie", 0x1077),
	{
		name: "mlx5", vendor: mellanox, part: 4115, mtu: 4096, maxMTU: 4096, speed: edr,
		advertised: verbs.Capacity{SendDepth: 16384, RecvDepth: 16384, Gather: 30, Inline: 512},
		takes:      verbs.Capacity{SendDepth: 8192, RecvDepth: 16384, Gather: 30, Inline: 988},
		// Inline data fills the 64-byte blocks of a request, after 36 bytes of headers.
		inline:      func(asked int) int { return mem.AlignUp(36+asked, 64) - 36 },
		sharedDepth: 16383, maxMessage: 1 << 30, ordered: true,
	},
	{
		name: "mlx4", vendor: mellanox, part: 4099, mtu: 4096, maxMTU: 4096, speed: fdr,
		advertised:  verbs.Capacity{SendDepth: 16384, RecvDepth: 16384, Gather: 32, Inline: 512},
		takes:       verbs.Capacity{SendDepth: 16384, RecvDepth: 16384, Gather: 32, Inline: 912},
		sharedDepth: 16383, maxMessage: 1 << 30,
	},
	{
		name: "mthca", vendor: mellanox, part: 25204, mtu: 2048, maxMTU: 2048, speed: ddr,
		advertised: verbs.Capacity{SendDepth: 16384, RecvDepth: 16384, Gather: 30, Inline: 512},
		takes:      verbs.Capacity{SendDepth: 16384, RecvDepth: 16384, Gather: 29, Inline: 460},
		maxMessage: 1 << 30,
	},
	{
		name: "iwarp", vendor: 0x1425, part: 25608, mtu: 1024, maxMTU: 4096, speed: qdr, iWARP: true,
		advertised: verbs.Capacity{SendDepth: 8192, RecvDepth: 8192, Gather: 4, Inline: 280},
		takes:      verbs.Capacity{SendDepth: 8192, RecvDepth: 8192, Gather: 4, Inline: 280},
		inline:     func(int) int { return 280 },
		maxMessage: 1 << 30,
	},
	{
		// No real adapter: the least of everything, under the ids of an InfiniHost.
		name: "tiny", vendor: mellanox, part: 23108, mtu: 1024, maxMTU: 1024, speed: sdr,
		advertised: verbs.Capacity{SendDepth: 2, RecvDepth: 3, Gather: 1},
		takes:      verbs.Capacity{SendDepth: 2, RecvDepth: 3, Gather: 1},
		maxMessage: 64 << 10, fickle: true,
	},
}

// qlogic is a QLE7240 behind a switch that runs at half its MTU.
func qlogic(name string, vendor uint32) profile {
	return profile{
		name: name, vendor: vendor, part: 29216, mtu: 2048, maxMTU: 4096, speed: ddr,
		advertised: verbs.Capacity{SendDepth: 32, RecvDepth: 64, Gather: 16},
		takes:      verbs.Capacity{SendDepth: 32, RecvDepth: 64, Gather: 16, Inline: 1 << 30},
		inline:     func(int) int { return 0 },
		maxMessage: 1 << 30, lockable: 8 << 20, scatters: true,
	}
}

func (p profile) port() verbs.Port {
	port := verbs.Port{
		Device: "model:" + p.name, Number: 1, VendorID: p.vendor, PartID: p.part,
		State: verbs.PortActive, LinkLayer: verbs.InfiniBand, Transport: verbs.TransportIB,
		ActiveMTU: p.mtu, MaxMTU: p.maxMTU, Width: 2, Speed: p.speed, NUMANode: -1,
	}
	if p.iWARP {
		port.LinkLayer, port.Transport = verbs.Ethernet, verbs.TransportIWARP
	}
	return port
}

// Ports returns every model.
func Ports() ([]verbs.Port, error) {
	var ports []verbs.Port
	for _, p := range profiles {
		ports = append(ports, p.port())
	}
	return ports, nil
}
