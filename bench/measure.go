package main

import (
	"cmp"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"tarn/internal/blackbox"
	"tarn/internal/daemon"
)

// usage is what one run of tarn took, from the start of its process to the end.
type usage struct {
	rows           int // that it had to copy or apply
	wall           time.Duration
	cpu, serverCPU time.Duration // tarn's and PostgreSQL's; the latter is zero where it cannot be known
	peakMemory     int64
}

func (s *scene) sync(tarn blackbox.Tarn, rows int) usage { return s.run(tarn, rows, "sync", "--once") }

func (s *scene) run(tarn blackbox.Tarn, rows int, args ...string) usage {
	return s.measure(tarn.Command(s.ctx, args...), rows, func(cmd *exec.Cmd) error {
		_, err := blackbox.Output(cmd)
		return err
	})
}

// measure has run take a command from its start to its end.
func (s *scene) measure(cmd *exec.Cmd, rows int, run func(*exec.Cmd) error) (u usage) {
	s.step(func() error {
		forgetOwnPeak()
		_, serverBefore := daemon.CPUTimes(s.postgres.Pid())
		start := time.Now()
		if err := run(cmd); err != nil {
			return err
		}
		u = usage{rows: rows, wall: time.Since(start), peakMemory: peakMemory(cmd.ProcessState)}
		_, serverAfter := daemon.CPUTimes(s.postgres.Pid())
		u.cpu, u.serverCPU = cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), serverAfter-serverBefore
		return nil
	})
	return u
}

// median measures -repeat times, and returns the run of middling length.
func (s *scene) median(measure func(attempt int) usage) usage {
	runs := make([]usage, s.repeat)
	for i := range runs {
		runs[i] = measure(i)
	}
	slices.SortFunc(runs, func(a, b usage) int { return cmp.Compare(a.wall, b.wall) })
	return runs[len(runs)/2]
}

// forgetOwnPeak is needed on Linux, where a child's peak memory starts from its parent's.
func forgetOwnPeak() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}

// peakMemory returns the largest resident size of a process, in bytes.
func peakMemory(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}
