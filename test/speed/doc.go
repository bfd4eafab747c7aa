// Package speed times the calls and patterns that the OSU benchmarks leave out.
// Run it with make bench.
package speed
