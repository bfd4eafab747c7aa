// Package pmix calls the system's PMIx client library, which it loads at run time.
package pmix

import (
	"structs"
	"unsafe"
)

// The layouts and codes of pmix_common.h, which PMIx 3 to 6 share on 64-bit Linux.

type status int32

const (
	typeBool       = 1
	typeUint32     = 14
	typeByteObject = 27

	scopeGlobal = 3
	everyRank   = 0xfffffffe
)

type proc struct {
	_         structs.HostLayout
	namespace [256]byte
	rank      uint32
}

// A value is a tagged union. A number lies at the start of word. For a byte
// object, word is the address and length its size.
type value struct {
	_      structs.HostLayout
	kind   uint16
	word   uint64
	length uint64
	_      uint64
}

// address views word as a pointer. It must hold one to C or pinned memory.
func (v *value) address() **byte { return (**byte)(unsafe.Pointer(&v.word)) }

func (v *value) setBytes(pinned []byte) {
	v.kind, v.length = typeByteObject, uint64(len(pinned))
	v.word = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(pinned))))
}

func (v *value) bytes() []byte { return unsafe.Slice(*v.address(), v.length) }

type info struct {
	_     structs.HostLayout
	key   [512]byte
	flags uint32
	value value
}

func flag(key string) *info {
	i := &info{value: value{kind: typeBool, word: 1}}
	copy(i.key[:], key)
	return i
}
