package ibv

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/ibv/internal/sys"
)

func TestPortsAndOpenOnAnyMachine(t *testing.T) {
	_, err := Ports()
	require.NoError(t, err)
	_, err = Open(verbs.Port{Device: "absent0", Number: 2}, verbs.Config{})
	require.ErrorContains(t, err, "open absent0:2: no such adapter")
}

func TestDescribe(t *testing.T) {
	const unspecified = 4 // as EFA reports
	a := adapter{name: "absent0", transport: transportOf(unspecified), limits: sys.DeviceAttr{VendorId: 0x02c9, VendorPartId: 4131}}
	attr := sys.PortAttr{ActiveSpeedEx: 256}
	attr.State, attr.ActiveMtu, attr.MaxMtu, attr.ActiveWidth, attr.ActiveSpeed = sys.PortInit, 4, 5, 2, 128
	assert.Equal(t, verbs.Port{
		Device: "absent0", Number: 2, VendorID: 0x02c9, PartID: 4131, State: verbs.PortInit, LinkLayer: verbs.InfiniBand,
		Transport: verbs.TransportOther, ActiveMTU: 2048, MaxMTU: 4096, Width: 2, Speed: 256, NUMANode: -1,
	}, a.describe(2, attr))
}

func TestMaxMessage(t *testing.T) {
	for advertised, want := range map[uint32]int{0: 1 << 30, math.MaxUint32: 1 << 30, 8 << 20: 8 << 20, 1 << 31: 1 << 31} {
		assert.Equal(t, want, maxMessage(advertised))
	}
}

func TestOnlyShortagesAreRefusals(t *testing.T) {
	require.NoError(t, queueRefusal(nil))
	require.ErrorIs(t, queueRefusal(errors.Join(unix.EINVAL)), verbs.ErrResources)
	require.NotErrorIs(t, queueRefusal(unix.EOPNOTSUPP), verbs.ErrResources)
}
