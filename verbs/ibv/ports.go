// Package ibv implements the device interface over RDMA adapters: InfiniBand,
// RoCE and iWARP. It loads libibverbs and librdmacm at run time and needs no
// cgo. With the build tag static it loads nothing and finds no ports.
package ibv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

// sysfs has a folder for each RDMA device that the kernel knows.
const sysfs = "/sys/class/infiniband"

// Ports lists every port of every adapter, in any state. An adapter that this
// process cannot open is left out and is no error: see Hidden.
func Ports() ([]verbs.Port, error) {
	ports, _ := survey()
	return ports, nil
}

// Hidden says why Ports leaves out adapters that the kernel has. It returns nil if there are none.
func Hidden() error {
	_, err := survey()
	return err
}

func survey() (ports []verbs.Port, hidden error) {
	known, _ := os.ReadDir(sysfs)
	if len(known) == 0 {
		return nil, nil // and libibverbs, which may print warnings, stays unloaded
	}
	err := sys.WithDevices(func(devices []*sys.Device) error {
		for _, entry := range known {
			found, err := adapterPorts(devices, entry.Name())
			if err != nil {
				hidden = errors.Join(hidden, fmt.Errorf("ibv: %s: %w", entry.Name(), err))
			}
			ports = append(ports, found...)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("ibv: %s cannot be used: %w", known[0].Name(), err)
	}
	return ports, hidden
}

func adapterPorts(devices []*sys.Device, name string) (ports []verbs.Port, err error) {
	adapter, err := openAdapter(devices, name)
	if err != nil {
		return nil, err
	}
	for number := 1; number <= int(adapter.limits.PhysPortCnt); number++ {
		attr, queryErr := adapter.context.QueryPort(number)
		if queryErr != nil {
			err = errors.Join(err, fmt.Errorf("port %d: %w", number, queryErr))
			continue
		}
		ports = append(ports, adapter.describe(number, attr))
	}
	return ports, errors.Join(err, adapter.context.Close())
}

// An adapter is an open device of libibverbs.
type adapter struct {
	name      string
	transport verbs.Transport
	context   *sys.Context
	limits    sys.DeviceAttr
}

func openAdapter(devices []*sys.Device, name string) (adapter, error) {
	i := slices.IndexFunc(devices, func(d *sys.Device) bool { return d.Name() == name })
	if i < 0 {
		return adapter{}, errors.New("libibverbs does not list it (its driver, in the package ibverbs-providers, and its file in /dev/infiniband are needed)")
	}
	context, err := devices[i].Open()
	if err != nil {
		return adapter{}, fmt.Errorf("%w (check the permissions in /dev/infiniband)", err)
	}
	limits, err := context.Query()
	if err != nil {
		return adapter{}, errors.Join(err, context.Close())
	}
	return adapter{name, transportOf(devices[i].Transport()), context, limits}, nil
}

func (a *adapter) describe(number int, attr sys.PortAttr) verbs.Port {
	port := verbs.Port{
		Device:    a.name,
		Number:    number,
		VendorID:  a.limits.VendorId,
		PartID:    a.limits.VendorPartId,
		State:     stateOf(attr.State),
		LinkLayer: verbs.InfiniBand, // also what the oldest drivers mean by saying nothing
		Transport: a.transport,
		ActiveMTU: mtuBytes(attr.ActiveMtu),
		MaxMTU:    mtuBytes(attr.MaxMtu),
		Width:     verbs.WidthCode(attr.ActiveWidth),
		Speed:     verbs.SpeedCode(attr.ActiveSpeed),
		NUMANode:  -1,
	}
	if attr.LinkLayer == sys.LinkEthernet {
		port.LinkLayer = verbs.Ethernet
	}
	if attr.ActiveSpeedEx != 0 {
		port.Speed = verbs.SpeedCode(attr.ActiveSpeedEx)
	}
	text, _ := readLine(sysfs, a.name, "device/numa_node") // software devices have none
	if node, err := strconv.Atoi(text); err == nil {
		port.NUMANode = node
	}
	return port
}

func transportOf(code int32) verbs.Transport {
	switch code {
	case sys.TransportIB:
		return verbs.TransportIB
	case sys.TransportIWARP:
		return verbs.TransportIWARP
	}
	return verbs.TransportOther
}

func stateOf(code uint32) verbs.PortState {
	switch code {
	case sys.PortInit:
		return verbs.PortInit
	case sys.PortArmed:
		return verbs.PortArmed
	case sys.PortActive, sys.PortDeferred:
		return verbs.PortActive
	}
	return verbs.PortDown
}

// mtuBytes returns 0 for what is no MTU's code.
func mtuBytes(code uint32) int {
	if code < sys.MTU256 || code > sys.MTU4096 {
		return 0
	}
	return 256 << (code - sys.MTU256)
}

func mtuCode(bytes int) (uint32, error) {
	for code := uint32(sys.MTU256); code <= sys.MTU4096; code++ {
		if mtuBytes(code) == bytes {
			return code, nil
		}
	}
	return 0, fmt.Errorf("an MTU of %d is not 256, 512, 1024, 2048 or 4096", bytes)
}

func readLine(path ...string) (string, error) {
	text, err := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text)), err
}
