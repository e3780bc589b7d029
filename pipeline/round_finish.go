package pipeline

import (
	"tarn/fault"
	"tarn/pipeline/cut"
)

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
