package mem

// Pause tells the processor that the caller is spinning.
func Pause()

// LoadFence keeps earlier loads before later ones.
func LoadFence()

// PrefetchForWrite asks for the cache lines of b, ready to be written.
//
//go:noescape
func PrefetchForWrite(b []byte)

// Goroutine returns a number that no other live goroutine has: the address of the runtime's record of it.
func Goroutine() uintptr

// Prefetch asks for the cache lines of b, to be read.
//
//go:noescape
func Prefetch(b []byte)
