// Package version says which release of Picket a program was built from.
package version

import (
	"runtime/debug"
	"strings"
)

// release is set by the linker:
//
//	-X github.com/picket-ha/picket/internal/version.release=1.2.3
var release string

// String returns the release, else the module version that Go recorded, else "devel".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return strings.TrimPrefix(info.Main.Version, "v")
	}
	return "devel"
}
