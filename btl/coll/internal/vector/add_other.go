//go:build !amd64 || race

package vector

// Add adds no elements here, and leaves all to the caller's loop, which the race detector can see.
func Add[T any](_, _, _ []T) int { return 0 }
