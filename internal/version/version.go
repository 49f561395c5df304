// Package version says which build of gpuwatch this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// The linker sets these: release for `make dist`, and commit for `make build` too.
var release, commit string

// String returns the version, and the commit if the build knows it. After
// `go install` of a commit with no tag, the version itself names the commit.
func String() string {
	release, commit := release, commit
	if info, ok := debug.ReadBuildInfo(); ok {
		release = cmp.Or(release, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" && commit == "" {
				commit = setting.Value
			}
		}
	}
	if commit == "" {
		return release
	}
	return release + ", commit " + commit[:min(len(commit), 12)]
}
