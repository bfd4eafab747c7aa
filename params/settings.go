// Package params turns INI files, the environment and options into the
// settings of a device, each value with its origin.
//
// A value comes from the last of these that sets it: the default sections of
// all files, the entries that match the device (file by file), GOBTL_<KEY>,
// and the overrides passed to [Load].
package params

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/gobtl/gobtl/verbs"
)

// Settings steer one device. [Keys] gives each one's range, default and
// meaning. Sizes are in bytes.
type Settings struct {
	MTU                  int
	UseEagerRDMA         bool
	MaxInlineData        int    // -1 for as much as the device gives
	ReceiveQueues        Queues // empty if the engine chooses
	IgnoreDevice         bool
	EagerLimit           int
	MaxEagerRDMA         int
	EagerRDMAThreshold   int
	EagerRDMASize        int
	MaxSendWR            int
	MaxSGE               int
	CQSize               int
	RDMAPipelineFragSize int
	RegCacheSize         int
	SingleCopy           bool
	Connect              verbs.ConnectVia
	GIDIndex             int
	PKey                 int
	IBServiceLevel       int
	TrafficClass         int
	IBTimeout            int
	IBRetryCount         int
	IBRNRRetry           int
	IBMinRNRTimer        int
	IBMaxRDMADstOps      int
	ModelSeed            int

	// The rest are job-wide: no device's entry sets them.

	Devices         []string
	Log             zerolog.Level
	Stats           bool
	UnexpectedLimit int
	StartupTimeout  time.Duration
	SpinTime        time.Duration
	TCPPortRange    PortRange
}

// A PortRange includes both ends. The zero range means any port.
type PortRange struct{ Low, High uint16 }

// An Override sets one key, over every file and the environment.
type Override struct{ Key, Value string }
