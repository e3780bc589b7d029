package pipeline

import "time"

// Scale divides the sizes and the pauses that a pipeline chooses for itself. With it a test takes, in little time and
// with few rows, the paths that otherwise need gigabytes. The zero value changes nothing.
type Scale struct {
	Sizes, Pauses int
}

func (s Scale) size(bytes int64) int64 { return max(bytes/int64(max(s.Sizes, 1)), 1) }

func (s Scale) pause(d time.Duration) time.Duration { return d / time.Duration(max(s.Pauses, 1)) }
