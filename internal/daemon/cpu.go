package daemon

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// CPUTimes returns the CPU time that a running process has used, and that of its children, whether they still run or
// not. Both are zero on a system without Linux's /proc.
func CPUTimes(process int) (own, children time.Duration) {
	const (
		// Fields of /proc/PID/stat, counted from the one after the name.
		parent, user, system, endedUser, endedSystem = 1, 11, 12, 13, 14
	)
	pid := strconv.Itoa(process)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is valid.
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // A process that has just ended has no fields.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		switch {
		case len(fields) <= endedSystem:
		case path == "/proc/"+pid+"/stat":
			own = ticks(fields[user]) + ticks(fields[system])
			children += ticks(fields[endedUser]) + ticks(fields[endedSystem])
		case fields[parent] == pid:
			children += ticks(fields[user]) + ticks(fields[system])
		}
	}
	return own, children
}

func ticks(field string) time.Duration {
	n, _ := strconv.Atoi(field) // The kernel wrote it.
	return time.Duration(n) * 10 * time.Millisecond
}
