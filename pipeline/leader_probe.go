package pipeline

import (
	"context"
	"sync"

	"tarn/manifests"
	"tarn/store"
)

// probing is a leader's one probe of the store, which must have passed before it commits anything. That takes five
// round trips, so a pipeline that has run before starts to stream meanwhile.
type probing struct {
	once sync.Once
	err  error
}

// probe makes the probe, or waits for the one that is under way.
func (l *leader) probe(ctx context.Context) error {
	l.probing.once.Do(func() { l.probing.err = store.Probe(ctx, l.store, manifests.StateFolder(l.config.Slot)) })
	return l.probing.err
}

func (r *rounds) startProbe() {
	r.background.Go(func() {
		if err := r.leader.probe(r.ctx); err != nil {
			r.post(func() { r.abort(err) }) // on the loop, so that no request which this cuts short hides the cause
		}
	})
}
