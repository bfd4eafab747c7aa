//go:build system

package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/selftest"
	"github.com/gobtl/gobtl/internal/testnet"
)

func TestSelftestAcrossHostsWithNoAdapter(t *testing.T) {
	t.Setenv("GOBTL_DEVICES", "shm,tcp:"+testnet.Interface)
	placer := testnet.New(t, testnet.Options{Hosts: 3, Decoys: true}).Placer(2)
	report := decoded[selftest.Report](t, invoke("", "run", "-n", "5", placer, os.Args[0], "selftest", "--json", "--time", "1ms"))
	require.Len(t, report.Ports, 3)
	for _, port := range report.Ports {
		assert.Equal(t, "tcp", port.Port)
		assert.Equal(t, 2, port.PairsPassed, port.Host)
	}
}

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
