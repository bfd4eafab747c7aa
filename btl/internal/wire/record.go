package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/gobtl/gobtl/internal/mem"
)

// PutControl puts c into an aligned record.
func PutControl(record []byte, c *Control) {
	*mem.At[Control](record, len(record)-WordSize-ControlSize) = *c
}

// PutTail fills the end of an aligned record: its Control, if it has one, and its header.
func PutTail(record []byte, h Header, c *Control) {
	if c != nil {
		PutControl(record, c)
	}
	*mem.At[Header](record, len(record)-WordSize) = h
}

// ControlOf returns a copy of an aligned record's Control, which the peer can no longer change.
func ControlOf(record []byte) Control {
	return *mem.At[Control](record, len(record)-WordSize-ControlSize)
}

// AppendGrant ends a send.
func AppendGrant(send []byte, g Grant) []byte {
	return binary.LittleEndian.AppendUint64(send, uint64(g))
}

// ParseSend splits what arrived as a send. The record is empty if only a grant came.
func ParseSend(send []byte) (record []byte, h Header, g Grant, err error) {
	if len(send) < WordSize || len(send)%WordSize != 0 {
		return nil, 0, 0, fmt.Errorf("a send of %d bytes is not whole words", len(send))
	}
	record = send[:len(send)-WordSize]
	g = Grant(binary.LittleEndian.Uint64(send[len(record):]))
	if len(record) == 0 {
		return nil, 0, g, nil
	}
	h = Header(binary.LittleEndian.Uint64(record[len(record)-WordSize:]))
	if h&(shortFlag|controlFlag) == 0 || h.Span() != len(record) {
		return nil, 0, 0, fmt.Errorf("header %#x does not describe a record of %d bytes", uint64(h), len(record))
	}
	return record, h, g, nil
}
