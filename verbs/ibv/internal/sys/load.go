//go:build !static

package sys

import "github.com/ebitengine/purego"

// openLibrary returns a way to find the library's symbols, 0 for a missing one.
func openLibrary(file string) (lookUp func(name string) uintptr, err error) {
	handle, err := purego.Dlopen(file, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return func(name string) uintptr {
		symbol, _ := purego.Dlsym(handle, name)
		return symbol
	}, nil
}

// invoke calls C. It allocates nothing if args is already on the heap.
func invoke(function uintptr, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}
