//go:build system

package main

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSoftRoCEInfoAgreesWithDevinfo(t *testing.T) {
	useSiteFile(t, "")
	text, err := exec.CommandContext(t.Context(), "ibv_devinfo", "-v").Output()
	require.NoError(t, err)
	saved := decoded[[]map[string]any](t, invoke(string(text), "info", "--devinfo", "-", "--json"))
	live := decoded[[]map[string]any](t, invoke("", "info", "--json"))

	require.Len(t, saved, 2)
	for _, port := range saved {
		assert.Subset(t, port, map[string]any{"entry": "Soft-RoCE", "usable": true})
		i := slices.IndexFunc(live, func(p map[string]any) bool { return p["device"] == port["device"] })
		require.GreaterOrEqual(t, i, 0, port["device"])
		assert.Equal(t, port, live[i])
	}
	assert.Contains(t, invoke("", "params", "show", "rxe0:1").stdout, "[Soft-RoCE]")
}
