package catalog

import (
	"context"
	"errors"
	"time"

	"tarn/fault"
	"tarn/internal/pause"
	"tarn/manifests"
)

// patience is how long a catalog is waited for. Tests shrink it.
type patience struct {
	attempts              int
	firstPause, lastPause time.Duration
	timeout               time.Duration // of one request
}

// The pauses add up to about ten seconds. Longer outages are for the caller to ride out.
func defaultPatience() patience {
	return patience{attempts: 8, firstPause: 100 * time.Millisecond, lastPause: 8 * time.Second, timeout: time.Minute}
}

// try repeats an attempt until it succeeds, conflicts or fails in a way that someone must mend.
func (p *patience) try(ctx context.Context, attempt func() (manifests.Version, error)) (manifests.Version, error) {
	for n := 1; ; n++ {
		version, err := attempt()
		switch {
		case err == nil:
			return version, nil
		case ctx.Err() != nil:
			return manifests.Version{}, ctx.Err()
		case n == p.attempts, errors.Is(err, manifests.ErrConflict), fault.ClassOf(err) != fault.Transient:
			return manifests.Version{}, err
		}
		if !pause.For(ctx, pause.Jittered(pause.Backoff(n, p.firstPause, p.lastPause))) {
			return manifests.Version{}, ctx.Err()
		}
	}
}
