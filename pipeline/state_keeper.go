package pipeline

import (
	"context"
	"slices"
	"time"

	"tarn/manifests"
)

// The least times between a leader's rewrites of the state table: for a table's new state, and for a new snapshot.
const (
	newStateInterval    = 2 * time.Second
	newSnapshotInterval = 10 * time.Second
	// lastWord is how long a sync that was told to stop may spend on the state table.
	lastWord = 3 * time.Second
)

// stateKeeper has the state table follow a leader's checkpoints, on a goroutine that no round waits for.
type stateKeeper struct {
	*Pipeline
	offered chan *manifests.Checkpoint
}

func (s *session) keepState(first *manifests.Checkpoint) *stateKeeper {
	k := &stateKeeper{s.Pipeline, make(chan *manifests.Checkpoint, 1)}
	s.background.Go(func() { k.run(s.ctx, first) })
	return k
}

// offer never blocks. It is for one goroutine at a time.
func (k *stateKeeper) offer(checkpoint *manifests.Checkpoint) {
	select {
	case <-k.offered:
	default:
	}
	k.offered <- checkpoint
}

// run begins as if it had just written, so that a short job writes only once, at its end.
func (k *stateKeeper) run(ctx context.Context, latest *manifests.Checkpoint) {
	var shown *manifests.Checkpoint
	for triedAt, failures := time.Now(), 0; ; {
		var due <-chan time.Time
		if latest != shown {
			interval := k.interval(shown, latest)
			if failures > 0 {
				interval = backoff(failures, newStateInterval, time.Minute)
			}
			due = time.After(time.Until(triedAt.Add(interval)))
		}
		select {
		case <-ctx.Done():
			return
		case latest = <-k.offered:
		case <-due:
			triedAt = time.Now()
			if err := k.showState(ctx); err == nil {
				shown, failures = latest, 0
			} else if failures++; ctx.Err() == nil {
				k.log.Warn("writing the state table failed, and is put off", "error", err)
			}
		}
	}
}

// interval is the least time between two rewrites, by how much the second has to say.
func (k *stateKeeper) interval(shown, latest *manifests.Checkpoint) time.Duration {
	switch {
	case shown == nil, !slices.EqualFunc(shown.Tables, latest.Tables, func(a, b manifests.TableEntry) bool {
		return identityOf(a) == identityOf(b) && a.State == b.State && a.Reason == b.Reason
	}):
		return k.config.Scale.pause(newStateInterval)
	case !slices.EqualFunc(shown.Tables, latest.Tables, func(a, b manifests.TableEntry) bool {
		return locationsOf(a) == locationsOf(b)
	}):
		return min(max(k.config.CommitInterval, k.config.Scale.pause(newSnapshotInterval)), k.config.heartbeat())
	}
	return k.config.heartbeat()
}

// leaveState is a job's last step. One that is finite has not succeeded without it.
func (p *Pipeline) leaveState(ctx context.Context, j *job) error {
	if j.finite {
		// A job beside a leader may lack the leader's catalog, or have one that the leader lacks.
		if j.reached != nil && (j.reached.Policy.Catalog == "") != (p.config.Catalog.URI == "") {
			return nil
		}
		return p.showState(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWord)
	defer cancel()
	if err := p.showState(ctx); err != nil {
		p.log.Warn("writing the state table failed, and is left to the next sync", "error", err)
	}
	return nil
}
