package coll

// The sizes, in bytes, at which one algorithm gives way to the next. All ranks
// of a job must have the same.
const (
	// pairLimit is the longest buffer that two ranks swap whole in Allreduce.
	// Beyond it, halving the arithmetic is worth a second exchange.
	pairLimit = 32 << 10

	// gatherAllLimit bounds the buffers of all ranks together, where Allreduce
	// gives each rank all of them.
	gatherAllLimit = 16 << 10

	// shortBlockLimit is the longest average block, or share of a buffer for each
	// rank, that is forwarded through other ranks to save steps.
	shortBlockLimit = 4 << 10

	// alltoallLimit is the same for Alltoall, which forwards a block many times.
	alltoallLimit = 256

	// bcastLimit is the longest buffer that Bcast always forwards whole.
	bcastLimit = 64 << 10

	// chunkSize is each rank's share of one pass of a long reduction. It is summed
	// and sent on while it is still in the processor's cache.
	chunkSize = 512 << 10
)
