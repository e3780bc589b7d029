package manifests

import "time"

// Sharing says that workers read a table's copy.
type Sharing struct {
	Name string `json:"name"`
	// Timeout is how long the leader waits for them to deliver anything before it reads too.
	Timeout time.Duration `json:"timeout_ns"`
}
