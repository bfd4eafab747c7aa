// Package sys calls libibverbs and librdmacm without cgo. It holds their
// layouts, and turns their several ways of failing into errors.
//
// Invariant: every pointer type here points into C's memory. Go memory reaches
// C only as an argument of call, which keeps it in place until C returns, or
// pinned. No Go pointer is stored in C's memory.
package sys

//go:generate sh -c "./layouts.sh >zlayouts.go"

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A function is an entry point of a library.
type function struct {
	name    string
	address uintptr // 0 until loaded, and if the library is too old to have it
}

// A library is loaded once and never unloaded.
type library struct {
	file      string
	required  []*function
	optionals []*function
}

func (l *library) need(name string) *function {
	f := &function{name: name}
	l.required = append(l.required, f)
	return f
}

func (l *library) want(name string) *function {
	f := &function{name: name}
	l.optionals = append(l.optionals, f)
	return f
}

func (l *library) load() error {
	lookUp, err := openLibrary(l.file)
	if err != nil {
		return fmt.Errorf("load %s: %w", l.file, err)
	}
	for _, f := range l.required {
		if f.address = lookUp(f.name); f.address == 0 {
			return fmt.Errorf("%s has no %s: install a newer rdma-core", l.file, f.name)
		}
	}
	for _, f := range l.optionals {
		f.address = lookUp(f.name)
	}
	return nil
}

var (
	ibverbs = &library{file: "libibverbs.so.1"}
	rdmacm  = &library{file: "librdmacm.so.1"}

	errnoLocation = ibverbs.need("__errno_location") // found in the C library that it links

	loadVerbs = sync.OnceValue(ibverbs.load)
	loadCM    = sync.OnceValue(rdmacm.load)
)

// call returns the function's result and the errno that it left.
//
//go:uintptrescapes
func (f *function) call(args ...uintptr) (uintptr, unix.Errno) {
	runtime.LockOSThread() // errno belongs to the thread
	defer runtime.UnlockOSThread()
	errno := pointer[int32](invoke(errnoLocation.address, nil))
	*errno = 0
	result := invoke(f.address, args)
	return result, unix.Errno(*errno)
}

// check reads the result of a function that returns 0 for success.
func (f *function) check(result uintptr, errno unix.Errno) error {
	switch code := int32(result); code {
	case 0:
		return nil
	case -1:
		return f.failure(errno)
	default: // the error number itself, which some drivers negate
		return f.failure(unix.Errno(max(code, -code)))
	}
}

// do calls a function that returns 0 for success.
//
//go:uintptrescapes
func (f *function) do(args ...uintptr) error { return f.check(f.call(args...)) }

// create calls a function that returns NULL for failure.
//
//go:uintptrescapes
func (f *function) create(args ...uintptr) (uintptr, error) {
	result, errno := f.call(args...)
	if result == 0 {
		return 0, f.failure(errno)
	}
	return result, nil
}

// describe calls a function that names a code.
func (f *function) describe(code uint32) string {
	text, _ := f.call(uintptr(code))
	return unix.BytePtrToString(pointer[byte](text))
}

func (f *function) failure(errno unix.Errno) error {
	if errno == 0 {
		errno = unix.EINVAL // mthca refuses oversized queues without setting errno
	}
	return fmt.Errorf("%s: %w", f.name, errno)
}

// opaque stands for a structure that only C knows. It has a size so that pointers to it compare by address.
type opaque struct{ _ byte }

// pointer views an address in C's memory.
func pointer[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// address is the reverse of pointer. It is not for Go's memory.
func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// field views the member of a structure that lies at offset.
func field[F, S any](structure *S, offset int) *F {
	return (*F)(unsafe.Add(unsafe.Pointer(structure), offset))
}
