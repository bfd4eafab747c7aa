package model_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/model"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func open(t testing.TB, name string, seed uint64) verbs.Device {
	dev, err := model.Open(verbs.Port{Device: "model:" + name}, verbs.Config{Seed: seed, SingleCopy: true})
	require.NoError(t, err)
	return dev
}

func TestConformance(t *testing.T) {
	ports, err := model.Ports()
	require.NoError(t, err)
	for _, port := range ports {
		name := strings.TrimPrefix(port.Device, "model:")
		t.Run(name, func(t *testing.T) {
			verbstest.Run(t, func(t *testing.T) (a, b verbs.Device) { return open(t, name, 1), open(t, name, 2) })
		})
	}
}
