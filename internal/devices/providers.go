// Package devices decides which ports a rank uses, and opens them. No other
// package knows the providers by name.
package devices

import (
	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv"
	"github.com/gobtl/gobtl/verbs/model"
	"github.com/gobtl/gobtl/verbs/shm"
	"github.com/gobtl/gobtl/verbs/tcp"
)

// A family is the ports of one provider.
type family int

const (
	sharedMemory family = iota
	adapters
	sockets
	models
	families
)

func familyOf(port verbs.Port) family {
	switch {
	case port.VendorID == verbs.VendorSHM:
		return sharedMemory
	case port.VendorID == verbs.VendorTCP:
		return sockets
	case verbs.IsModel(port.Device):
		return models
	}
	return adapters
}

var providers = [families]struct {
	ports func() ([]verbs.Port, error)
	open  func(verbs.Port, verbs.Config) (verbs.Device, error)
}{
	sharedMemory: {shm.Ports, shm.Open},
	adapters:     {ibv.Ports, ibv.Open},
	sockets:      {tcp.Ports, tcp.Open},
	models:       {model.Ports, model.Open},
}

// whyHidden says why an adapter that the kernel has shows no ports.
var whyHidden = ibv.Hidden

// Open opens the port with its settings.
func (c Choice) Open(log zerolog.Logger) (verbs.Device, error) {
	return providers[familyOf(c.Port)].open(c.Port, c.config(log))
}

// config narrows numbers whose ranges params has checked.
func (c Choice) config(log zerolog.Logger) verbs.Config {
	s := c.Settings
	return verbs.Config{
		Log:             log,
		CompletionDepth: s.CQSize,
		Connect:         s.Connect,
		GIDIndex:        s.GIDIndex,
		PartitionKey:    uint16(s.PKey),
		ServiceLevel:    uint8(s.IBServiceLevel),
		TrafficClass:    uint8(s.TrafficClass),
		Timeout:         uint8(s.IBTimeout),
		RetryCount:      uint8(s.IBRetryCount),
		RNRRetry:        uint8(s.IBRNRRetry),
		MinRNRTimer:     uint8(s.IBMinRNRTimer),
		ReadsInFlight:   uint8(s.IBMaxRDMADstOps),
		SingleCopy:      s.SingleCopy,
		OneHost:         c.oneHost,
		Networks:        c.networks,
		LowPort:         s.TCPPortRange.Low,
		HighPort:        s.TCPPortRange.High,
		Seed:            uint64(s.ModelSeed),
	}
}
