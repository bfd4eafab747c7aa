package tcp

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func open(t testing.TB, config verbs.Config) *device {
	ports, err := Ports()
	require.NoError(t, err)
	d, err := Open(ports[0], config)
	require.NoError(t, err)
	return d.(*device)
}

func TestConformance(t *testing.T) {
	verbstest.Run(t, func(t *testing.T) (a, b verbs.Device) {
		return open(t, oneHost), open(t, oneHost)
	})
}
