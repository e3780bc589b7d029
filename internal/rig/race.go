//go:build race

package rig

// raceDetector is whether the tests, and so the binary, are built with -race.
const raceDetector = true
