//go:build system

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/selftest"
)

func TestSoftRoCESelftestCrossesFromPortToPort(t *testing.T) {
	report := decoded[selftest.Report](t, onRanks(t, 0, "", "selftest", "--json", "--time", "1ms", "--timeout", "3m"))
	t.Log("\n", &report)
	require.Len(t, report.Pairs, 1)
	assert.ElementsMatch(t, []string{"rxe0", "rxe1"}, []string{report.Pairs[0].Ends[0].Port, report.Pairs[0].Ends[1].Port})
	for _, port := range report.Ports {
		assert.Equal(t, selftest.OK, port.Verdict)
		assert.False(t, port.Model)
		assert.Positive(t, port.LinkPercent)
	}
}

func TestSoftRoCESelftestBlamesAPortThatCannotConnect(t *testing.T) {
	useSiteFile(t, "[no such GID]\nvendor_id = *\ndevice = rxe1\ngid_index = 200\n")
	got := onRanks(t, 0, "", "selftest", "--time", "1ms", "--timeout", "3m")
	t.Log("\n", got.stdout)
	assert.Equal(t, 1, got.status, got.stderr)
	assert.Contains(t, got.stdout, "rxe1 is bad")
	assert.NotContains(t, got.stdout, "rxe0 is bad")
}
