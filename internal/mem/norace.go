//go:build !race

package mem

// Race reports whether the race detector is on.
const Race = false

// ShowOrder does nothing without the race detector.
func ShowOrder() {}
