package tcp

import (
	"encoding/binary"
	"fmt"

	"github.com/gobtl/gobtl/verbs"
)

// A frame is a header, then length bytes of payload unless it is a read.
// Numbers are little-endian.
//
//	0       4         8       16     20     24
//	| kind  | length  | addr  | key  | imm  |
//	 every kind        writes and reads only
const (
	frameVersion = 1
	shortHeader  = 8
	longHeader   = 24
)

type kind uint32

const (
	kindSend  kind = iota + 1
	kindReply      // the bytes that the oldest unanswered read asked for
	kindWrite
	kindWriteImm
	kindRead
)

type header struct {
	kind   kind
	length int
	remote verbs.Remote
	imm    uint32
}

func (k kind) headerSize() int {
	if k < kindWrite {
		return shortHeader
	}
	return longHeader
}

func (h *header) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(h.kind)|uint64(h.length)<<32)
	if h.kind.headerSize() == shortHeader {
		return b
	}
	b = binary.LittleEndian.AppendUint64(b, h.remote.Addr)
	return binary.LittleEndian.AppendUint64(b, uint64(h.remote.Key)|uint64(h.imm)<<32)
}

// parse reads the header at the start of b and returns its size, or 0 if b holds only a part.
func (h *header) parse(b []byte) (int, error) {
	if len(b) < shortHeader {
		return 0, nil
	}
	h.kind, h.length = kind(binary.LittleEndian.Uint32(b)), int(binary.LittleEndian.Uint32(b[4:]))
	if h.kind < kindSend || h.kind > kindRead || h.length > maxMessage {
		return 0, fmt.Errorf("the peer sent a malformed frame (kind %d, length %d)", h.kind, h.length)
	}
	size := h.kind.headerSize()
	if len(b) < size {
		return 0, nil
	}
	if size == longHeader {
		h.remote = verbs.Remote{Addr: binary.LittleEndian.Uint64(b[8:]), Key: verbs.Key(binary.LittleEndian.Uint32(b[16:]))}
		h.imm = binary.LittleEndian.Uint32(b[20:])
	}
	return size, nil
}
