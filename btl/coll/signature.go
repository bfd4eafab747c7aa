package coll

import "reflect"

type operation int

const (
	barrier operation = iota
	bcast
	reduce
	allreduce
	allreduceValue
	gather
	gatherv
	scatter
	scatterv
	allgather
	allgatherv
	alltoall
	alltoallv
)

var operationNames = [...]string{
	"Barrier", "Bcast", "Reduce", "Allreduce", "AllreduceValue", "Gather", "Gatherv",
	"Scatter", "Scatterv", "Allgather", "Allgatherv", "Alltoall", "Alltoallv",
}

func (o operation) String() string {
	if uint(o) < uint(len(operationNames)) {
		return operationNames[o]
	}
	return "Split or Dup" // whose tag is btl.MaxTag
}

// A signature is what all ranks of a call must have in common. It decides the algorithm.
type signature struct {
	operation   operation
	root        int
	length      int    // of the whole buffer, in elements
	counts      uint64 // a hash of the counts for each rank, if there are any
	kind        reflect.Kind
	elementSize int
}

// A tag holds the operation, then the agreeing bit, then a hash of the rest of the signature.
const (
	hashBits       = 26
	agreeing       = 1 << hashBits // the payload is the sender's signature
	operationShift = hashBits + 1
)

// tag multiplies each field by an odd number, so that a change to one field by
// less than 2^hashBits always shows.
func (s *signature) tag() int {
	hash := s.length + s.root*0x1e3779b + s.elementSize*0x2b2ae35 + int(s.kind)*0x1ebca6b + int(s.counts>>(64-hashBits))
	return int(s.operation)<<operationShift | hash&(agreeing-1)
}

func operationOf(tag int) operation { return operation(tag >> operationShift) }
