// Package version names the build, for every command.
package version

import (
	"cmp"
	"runtime/debug"
)

// stamped is set by the Makefile, through -ldflags -X.
var stamped string

// String returns what the Makefile stamped, or else the module's version.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(stamped, info.Main.Version)
	}
	return stamped
}
