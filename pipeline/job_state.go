package pipeline

import (
	"context"
	"time"

	"tarn/manifests"
	"tarn/pipeline/statetable"
)

// The least times between a leader's rewrites of the state table: for a table's new state, and for a new snapshot.
const (
	newStateInterval    = 2 * time.Second
	newSnapshotInterval = 10 * time.Second
	// lastWord is how long a sync that was told to stop may spend on the state table.
	lastWord = 3 * time.Second
)

func (p *Pipeline) stateTable() *statetable.Table {
	return &statetable.Table{Slot: p.config.Slot, Lake: p.lake, Store: p.store, Log: p.log}
}

func (s *session) keepState(first *manifests.Checkpoint) *statetable.Keeper {
	c := &s.config
	keeper := statetable.NewKeeper(s.job.state, statetable.Intervals{
		NewState:    c.Scale.pause(newStateInterval),
		NewSnapshot: min(max(c.CommitInterval, c.Scale.pause(newSnapshotInterval)), c.heartbeat()),
		NewTime:     c.heartbeat(),
	})
	s.background.Go(func() { keeper.Run(s.ctx, first) })
	return keeper
}

// leaveState is a job's last step. One that is finite fails with it, where a retry may help.
func (p *Pipeline) leaveState(ctx context.Context, j *job) error {
	if j.finite {
		// A job beside a leader may lack the leader's catalog, or have one that the leader lacks.
		if j.reached != nil && (j.reached.Policy.Catalog == "") != (p.config.Catalog.URI == "") {
			return nil
		}
		return j.state.Show(ctx, j.reached)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWord)
	defer cancel()
	if err := j.state.Show(ctx, nil); err != nil {
		p.log.Warn("writing the state table failed, and is left to the next sync", "error", err)
	}
	return nil
}
