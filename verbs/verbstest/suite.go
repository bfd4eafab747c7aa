// Package verbstest is the conformance suite that every provider of the verbs
// interface passes.
package verbstest

import (
	"testing"

	"github.com/gobtl/gobtl/verbs"
)

// Run tests a provider against the contract in package verbs. Each case calls
// open for two devices that can reach each other, and closes them. Adapters
// need a Config.RNRRetry of 7. No other test may run meanwhile, since the suite
// counts allocations, descriptors and goroutines.
func Run(t *testing.T, open func(t *testing.T) (a, b verbs.Device)) {
	for _, c := range []struct {
		name string
		test func(*rig)
	}{
		{"Attributes", testAttributes},
		{"Alloc", testAlloc},
		{"Lockable", testLockable},
		{"Oversized", testOversized},
		{"LateConnect", testLateConnect},
		{"BadAddress", testBadAddress},
		{"Send", testSend},
		{"Write", testWrite},
		{"WriteImm", testWriteImm},
		{"Read", testRead},
		{"ZeroLengths", testZeroLengths},
		{"Gather", testGather},
		{"Inline", testInline},
		{"ReadOnlySource", testReadOnlySource},
		{"Large", testLarge},
		{"SelectiveSignalling", testSelectiveSignalling},
		{"FullQueues", testFullQueues},
		{"EffectsInOrder", testEffectsInOrder},
		{"BothDirections", testBothDirections},
		{"SmallestQueues", testSmallestQueues},
		{"SeveralConnections", testSeveralConnections},
		{"SharedQueue", testSharedQueue},
		{"SharedQueueOutlivesQP", testSharedQueueOutlivesQP},
		{"Forbidden", testForbidden},
		{"SendTooLong", testSendTooLong},
		{"ClosedQP", testClosedQP},
		{"Wake", testWake},
		{"SleepingTraffic", testSleepingTraffic},
		{"Ordered", testOrdered},
		{"SetUpBesideTraffic", testSetUpBesideTraffic},
		{"NoAllocation", testNoAllocation},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(newRig(t, open)) })
	}
	t.Run("NothingLeaks", func(t *testing.T) { testNothingLeaks(t, open) })
}
