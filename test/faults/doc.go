// Package faults tests jobs of real processes on one host that are killed,
// stopped, crowded and confined. It has no code but its tests.
package faults
