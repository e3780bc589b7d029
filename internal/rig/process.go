package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Result is how a command ended.
type Result struct {
	Code           int // -1 if a signal ended it
	Stdout, Stderr string
}

// Process is a command in the background. It is killed when the test ends.
type Process struct {
	p              *Pipeline
	cmd            *exec.Cmd
	stdout, stderr *os.File
	exited         chan struct{}
	peak           atomic.Int64
}

// Run runs a command of tarn to its end.
func (p *Pipeline) Run(args ...string) Result {
	p.tb.Helper()
	return p.Start(args...).Wait()
}

// Exits runs a command that must end with this code.
func (p *Pipeline) Exits(code int, args ...string) Result {
	p.tb.Helper()
	result := p.Run(args...)
	require.Equal(p.tb, code, result.Code, "the exit code of tarn %v\n%s", args, tail(result.Stdout))
	return result
}

// OK runs a command that must succeed.
func (p *Pipeline) OK(args ...string) Result {
	p.tb.Helper()
	return p.Exits(0, args...)
}

// Sync runs `tarn sync --once`, which must succeed.
func (p *Pipeline) Sync(flags ...string) Result {
	p.tb.Helper()
	return p.OK(append([]string{"sync", "--once"}, flags...)...)
}

// Follow starts `tarn sync` with a short commit interval, which flags may override.
func (p *Pipeline) Follow(flags ...string) *Process {
	p.tb.Helper()
	cmd := p.Command(context.Background(), append([]string{"sync"}, flags...)...)
	cmd.Env = append([]string{"TARN_COMMIT_INTERVAL=200ms"}, cmd.Env...)
	return p.StartCommand(cmd)
}

// Start starts a command of tarn.
func (p *Pipeline) Start(args ...string) *Process {
	p.tb.Helper()
	return p.StartCommand(p.Command(context.Background(), args...))
}

// StartCommand starts any program, such as pgbench. Its log is printed if the test fails.
func (p *Pipeline) StartCommand(cmd *exec.Cmd) *Process {
	p.tb.Helper()
	proc := &Process{p: p, cmd: cmd, stdout: p.logFile(), stderr: p.logFile(), exited: make(chan struct{})}
	defer proc.stdout.Close()
	defer proc.stderr.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, proc.stdout, proc.stderr
	require.NoError(p.tb, cmd.Start())
	go proc.watch()
	p.tb.Cleanup(func() {
		log := proc.Kill().Stderr
		if _, race, found := strings.Cut(log, "WARNING: DATA RACE"); found { // a killed process has no exit code to tell
			p.tb.Errorf("a data race in %v:%.8000s", cmd.Args, race)
		} else if p.tb.Failed() && log != "" {
			p.tb.Logf("%v (%v):\n%s", cmd.Args[1:], cmd.ProcessState, tail(log))
		}
	})
	return proc
}

func (p *Pipeline) logFile() *os.File {
	file, err := os.CreateTemp(p.Dir, "*.log")
	require.NoError(p.tb, err)
	return file
}

func tail(log string) string { return log[max(len(log)-6000, 0):] }

// watch samples the peak from /proc. The one in rusage starts at the size of the parent.
func (proc *Process) watch() {
	defer close(proc.exited)
	waited := make(chan error)
	go func() { waited <- proc.cmd.Wait() }()
	for {
		select {
		case <-waited:
			return
		case <-time.After(20 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", proc.Pid()))
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		var kib int64
		if _, err := fmt.Sscan(peak, &kib); err == nil {
			proc.peak.Store(kib << 10)
		}
	}
}

// Pid returns the process id.
func (proc *Process) Pid() int { return proc.cmd.Process.Pid }

// PeakRSS returns the most memory, in bytes, that the process has held. It is zero on a system without /proc.
func (proc *Process) PeakRSS() int64 { return proc.peak.Load() }

// Running reports whether the process has not ended.
func (proc *Process) Running() bool {
	select {
	case <-proc.exited:
		return false
	default:
		return true
	}
}

// Log returns the standard error so far.
func (proc *Process) Log() string { return proc.read(proc.stderr) }

func (proc *Process) read(file *os.File) string {
	text, err := os.ReadFile(file.Name())
	require.NoError(proc.p.tb, err)
	return string(text)
}

// Eventually is Pipeline.Eventually, but fails at once if the process ends first.
func (proc *Process) Eventually(what string, done func() bool) {
	proc.p.tb.Helper()
	proc.p.Eventually(what, func() bool {
		running, ok := proc.Running(), done()
		require.True(proc.p.tb, ok || running, "the process ended before this: %s", what)
		return ok
	})
}

// AwaitLog waits until the log holds text.
func (proc *Process) AwaitLog(text string) {
	proc.p.tb.Helper()
	proc.Eventually("the log says "+text, func() bool { return strings.Contains(proc.Log(), text) })
}

// Signal sends a signal to a process that must be running.
func (proc *Process) Signal(signal os.Signal) {
	proc.p.tb.Helper()
	require.NoError(proc.p.tb, proc.cmd.Process.Signal(signal))
}

// Kill sends SIGKILL if the process still runs, and waits.
func (proc *Process) Kill() Result {
	proc.p.tb.Helper()
	_ = proc.cmd.Process.Kill()
	return proc.Wait()
}

// Stop sends SIGTERM and requires exit code 0.
func (proc *Process) Stop() Result {
	proc.p.tb.Helper()
	proc.Signal(syscall.SIGTERM)
	result := proc.Wait()
	require.Zero(proc.p.tb, result.Code, "the exit code after SIGTERM")
	return result
}

// Wait waits for the end.
func (proc *Process) Wait() Result {
	proc.p.tb.Helper()
	select {
	case <-proc.exited:
	case <-time.After(Patience):
		require.FailNow(proc.p.tb, "the process does not end", "%v", proc.cmd.Args)
	}
	return Result{Code: proc.cmd.ProcessState.ExitCode(), Stdout: proc.read(proc.stdout), Stderr: proc.Log()}
}
