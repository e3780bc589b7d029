package manifests

import (
	"cmp"
	"time"
)

// Schedule is the times that a policy comes to. A deleted row waits for a compaction, for the expiry of the snapshots
// before that, and for two collections, so under a limit each of those gets a share, and a quarter is left for the
// work.
type Schedule struct {
	Retain, Grace, Purge time.Duration
	Changes              time.Duration // how long a change log keeps a row; zero is for ever
}

// Schedule shortens the times where PurgeAfter needs that.
func (p Policy) Schedule() Schedule {
	s := Schedule{Retain: p.Retain, Grace: p.Grace, Changes: p.ChangelogRetain}
	if limit := p.PurgeAfter; limit > 0 {
		s.Purge, s.Retain, s.Grace = limit/4, min(s.Retain, limit/4), min(s.Grace, limit/10)
		s.Changes = min(cmp.Or(s.Changes, s.Purge), s.Purge)
	}
	return s
}

// ExpiryStep is the least time between two commits that only expire snapshots.
func (s Schedule) ExpiryStep() time.Duration { return s.Retain / 5 }

// CheckpointExpiry returns the first time after last at which old checkpoints are removed. The times are the same for
// every process, so a run of short jobs needs no record of them.
func (s Schedule) CheckpointExpiry(last time.Time) time.Time {
	step := min(s.ExpiryStep(), time.Hour)
	return last.Truncate(step).Add(step)
}
