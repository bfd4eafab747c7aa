//go:build !race

package mem

import "golang.org/x/sys/cpu"

// The processors that have VBMI2 do not lower their clock for 512-bit moves.
var wide = cpu.X86.HasAVX512 && cpu.X86.HasAVX512VBMI2

// Copy is copy, for slices that do not overlap. Where another core has the cache
// lines, vector moves beat the string instruction that copy uses at these sizes.
func Copy(dst, src []byte) {
	if n := min(len(dst), len(src)); n >= 512 && n <= 32<<10 && wide {
		copyAVX512(&dst[0], &src[0], n)
	} else {
		copy(dst, src)
	}
}

//go:noescape
func copyAVX512(dst, src *byte, n int)
