// Package wire lays out the records that ranks send each other.
//
// A record ends with its header, because the end of an RDMA write is the only
// part that a device may promise to deliver last:
//
//	payload | padding | Control, if the header says so | Header
//
// A record that travels as a send is followed by a Grant word. One that is
// written into a ring has its Grant in the immediate data, or none. Words are
// little-endian and 8-byte aligned.
package wire

import "github.com/gobtl/gobtl/internal/mem"

// WordSize is the size of a Header, and the alignment of records.
const WordSize = 8

// Overhead bounds what a record adds to its payload, on either path.
const Overhead = 3 * mem.CacheLine

// MaxPayload is the longest payload that a header can describe.
const MaxPayload = 1<<lengthBits - 1

// A Context keeps one communicator's messages apart from another's. The
// receiving rank chooses the number.
type Context uint32

// MaxShortContext is the highest context that fits a header.
const MaxShortContext Context = 1<<contextBits - 1

// A Header is the last word of a record. Its last byte is never zero.
//
//	bit 63 control, 62 short message, 61-50 context, 49-31 length, 30-0 tag
type Header uint64

const (
	tagBits     = 31
	lengthBits  = 19
	contextBits = 12

	shortFlag   Header = 1 << 62
	controlFlag Header = 1 << 63
)

// Short heads a whole message that needs no Control.
func Short(context Context, tag, length int) Header {
	return shortFlag | Header(context)<<(tagBits+lengthBits) | Header(length)<<tagBits | Header(tag)
}

// WithControl heads a record that has a Control.
func WithControl(length int) Header { return controlFlag | Header(length)<<tagBits }

// HasControl reports whether a Control precedes the header.
func (h Header) HasControl() bool { return h&controlFlag != 0 }

// Length is the number of payload bytes.
func (h Header) Length() int { return int(h >> tagBits & MaxPayload) }

// Tag is a short message's tag.
func (h Header) Tag() int32 { return int32(h & (1<<tagBits - 1)) }

// Context is a short message's context.
func (h Header) Context() Context { return Context(h>>(tagBits+lengthBits)) & MaxShortContext }

// Tail is the size of what follows the padding.
func (h Header) Tail() int { return int(h>>63)*ControlSize + WordSize }

// Span is the record's size with the least padding.
func (h Header) Span() int { return mem.AlignUp(h.Length(), WordSize) + h.Tail() }
