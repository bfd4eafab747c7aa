//go:build static

package sys

import "errors"

func openLibrary(string) (lookUp func(name string) uintptr, err error) {
	return nil, errors.New("this program was built with the tag static, and loads no libraries")
}

// invoke is out of reach, since every call starts from a loaded library.
func invoke(uintptr, []uintptr) uintptr { panic("sys: call into C from a static build") }
