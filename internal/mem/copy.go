//go:build !amd64 || race

package mem

// Copy is copy, for slices that do not overlap.
func Copy(dst, src []byte) { copy(dst, src) }
