package pipeline

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"tarn/fault"
	"tarn/manifests"
	"tarn/source"
	"tarn/store"
)

// A shared copy is an ordinary copy whose pieces other processes make. A request marks tables with its name, and the
// checkpoint keeps the mark until they have settled, so it outlasts any leader. For each snapshot that it takes of
// such tables the leader posts a plan of numbered tasks, and adopts the pieces that workers deliver as if it had read
// them. Only the leader writes a copy's own receipts, so a worker that is late or frozen cannot affect a later one.

const (
	// DefaultShareTimeout is the default of Config.ShareTimeout.
	DefaultShareTimeout = 10 * time.Minute
	// finishedFor is how long a worker that starts late can still learn that there is nothing to do.
	finishedFor  = 7 * 24 * time.Hour
	finishedName = "finished"
)

// sharedCopy is what a leader knows of one that is not finished.
type sharedCopy struct {
	// deserted is set while the workers are overdue, so that a further plan does not wait for them all over again.
	deserted atomic.Bool
}

// board is the folder in which the coordinator and the workers of one shared copy meet.
type board string

func (p *Pipeline) board(name string) board {
	digest := sha256.Sum256([]byte(name))
	return board(p.stateKey(fmt.Sprintf("copies/shared-%x", digest[:16])))
}

// notices is the folder of what the coordinator posts. One listing of it tells a worker where things stand.
func (b board) notices() string  { return string(b) + "/notices" }
func (b board) finished() string { return b.notices() + "/" + finishedName }

func (b board) plan(id string) string { return b.notices() + "/" + id + ".json" }

// withdrawal says that a part of a plan is no longer wanted, and may come again in another.
func (b board) withdrawal(id string, part int) string {
	return fmt.Sprintf("%s/%s.without-%d", b.notices(), id, part)
}

func (b board) deliveries(id string) string { return string(b) + "/" + id }

func (b board) delivery(id string, task int) string {
	return fmt.Sprintf("%s/%d.json", b.deliveries(id), task)
}

func (c Config) sharing() (manifests.Sharing, error) {
	const maxName = 250
	switch {
	case c.Share == "":
		return manifests.Sharing{}, nil
	case len(c.Share) > maxName || !utf8.ValidString(c.Share):
		return manifests.Sharing{}, fault.Usage.Errorf("--share needs a name of up to %d bytes of UTF-8", maxName)
	case c.ShareTimeout < time.Second:
		return manifests.Sharing{}, fault.Usage.Errorf("--share-timeout must be at least 1s")
	}
	return manifests.Sharing{Name: c.Share, Timeout: c.ShareTimeout}, nil
}

// runSync runs a job that shares the copies which it finds to do, if the configuration says so.
func (p *Pipeline) runSync(ctx context.Context, j *job) error {
	if p.config.Share == "" {
		return p.run(ctx, j)
	}
	return p.askToShare(ctx, j, request{})
}

func (p *Pipeline) askToShare(ctx context.Context, j *job, r request) (err error) {
	if r.Sharing, err = p.config.sharing(); err != nil {
		return err
	}
	if r.Sharing.Name != "" {
		// The name may have served before.
		if err := p.store.Delete(ctx, p.board(r.Sharing.Name).finished()); err != nil {
			return err
		}
	}
	return p.runAfter(ctx, j, r)
}

// share marks the tables that are being copied: those with these names, or without names all.
func (r *rounds) share(sharing manifests.Sharing, names []source.Name) {
	if sharing.Name != "" && r.shared[sharing.Name] == nil {
		r.shared[sharing.Name] = &sharedCopy{}
	}
	mark := func(t *table) {
		if t != nil && Underway(t.state()) {
			t.entry.Sharing = sharing
		}
	}
	for _, name := range names {
		mark(r.tables[name])
	}
	if names == nil && sharing.Name != "" {
		for _, t := range r.tables {
			mark(t)
		}
	}
}

func sharedCopiesOf(checkpoint *manifests.Checkpoint) map[string]*sharedCopy {
	shared := map[string]*sharedCopy{}
	for _, entry := range checkpoint.Tables {
		if entry.Sharing.Name != "" {
			shared[entry.Sharing.Name] = &sharedCopy{}
		}
	}
	return shared
}

// finishSharing clears the board of each shared copy that the checkpoint no longer names, and tells its workers.
func (r *rounds) finishSharing(ctx context.Context) error {
	open := map[string]bool{}
	for _, entry := range r.leader.checkpoint.Tables {
		open[entry.Sharing.Name] = true
	}
	for name := range r.shared {
		if open[name] {
			continue
		}
		board := r.board(name)
		if err := r.remove(ctx, nil, []string{string(board)}); err != nil {
			return err
		}
		if err := store.PutBytes(ctx, r.store, board.finished(), []byte(name+"\n")); err != nil {
			return err
		}
		delete(r.shared, name)
		r.log.Info("the shared copy is over", "share", name)
	}
	return nil
}

// tellsLateWorkers reports whether an object below the folder of copies is still of use though no copy names it.
func tellsLateWorkers(object store.Object) bool {
	return path.Base(object.Key) == finishedName && time.Since(object.Modified) < finishedFor
}
