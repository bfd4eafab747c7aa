package mem

// Pause tells the processor that the caller is spinning.
func Pause()

// LoadFence keeps earlier loads before later ones.
func LoadFence()

// PrefetchForWrite asks for the cache lines of b, ready to be written.
//
//go:noescape
func PrefetchForWrite(b []byte)
