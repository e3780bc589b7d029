package pipeline

import (
	"context"

	"tarn/fault"
	"tarn/pipeline/cut"
)

// giveHeadStart has a finite job upload its large files during the last fifth of its last round. Any other round's
// uploads overlap the next.
func (r *rounds) giveHeadStart() {
	position, target := r.stream.Position(), r.job.target
	if r.headStarted || position >= target || position < target-(target-r.roundEnd)/5 {
		return
	}
	r.headStarted = true
	r.queue.add(0, func(ctx context.Context) error {
		for h, held := range r.buffered.holders {
			if err := r.workOn(ctx, held.table, h.HeadStart); err != nil {
				return err
			}
		}
		return nil
	})
}

// finish reports whether the round that has just been queued was the last.
func (r *rounds) finish(stopping bool) (done bool, err error) {
	if !stopping && r.stream.Position() < r.job.target {
		return false, nil
	}
	if err := r.queue.drain(); err != nil || !r.job.finite {
		return err == nil, err
	}
	if done, _ = r.outcome(); done {
		if err := r.tidy(); err != nil {
			return false, err
		}
		r.alert() // upkeep may have found a table that needs a copy
		done, err = r.outcome()
	}
	if !done && stopping {
		return true, errStopped
	}
	return done, err
}

// outcome is the job's, by the last checkpoint and by what has come up since. The queue must be drained.
func (r *rounds) outcome() (done bool, err error) {
	if r.takeStatus(); r.busy || r.stream.Position() < r.hold || len(r.tags) > 0 {
		return false, nil
	}
	done, err = r.job.outcome(r.leader.checkpoint)
	if err != nil && r.onlyTransientFailures() {
		err = fault.Transient.Errorf("%s", err.Error())
	}
	return done, err
}

func (r *rounds) onlyTransientFailures() bool {
	for _, t := range r.tables {
		unmet := t.entry.State == cut.Blocked || t.entry.State == cut.Gone && r.job.only != nil
		if unmet && r.job.covers(t.name) && (t.cause == nil || fault.ClassOf(t.cause) != fault.Transient) {
			return false
		}
	}
	return true
}
