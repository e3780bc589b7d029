package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// The Makefile has the linker set these. `go install` leaves them empty, and records what it knows in the binary.
var version, commit string

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println(versionLine())
	return err
}

func versionLine() string {
	var moduleVersion, revision string
	if build, ok := debug.ReadBuildInfo(); ok {
		moduleVersion = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				revision = setting.Value
			}
		}
	}
	return fmt.Sprintf("tarn %s (commit %.12s, %s, %s/%s)", cmp.Or(version, moduleVersion, "unknown"),
		cmp.Or(commit, revision, "unknown"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
