package pipeline

import (
	"context"
	"errors"
	"sync"
	"time"

	"tarn/fault"
	"tarn/ingest"
	"tarn/internal/pause"
	"tarn/manifests"
	"tarn/pipeline/cut"
	"tarn/schema"
	"tarn/sink"
	"tarn/source"
)

// table is one source table and its lake table. It has parts while it is being mirrored, except that a live table is
// loaded only when a change first needs it: until then its entry is all there is to know.
type table struct {
	name  source.Name
	entry manifests.TableEntry // for the next checkpoint; the last, until something changes
	want  *source.Table        // as the last look saw it; nil if gone

	iceberg *manifests.Table // the mirror, which may not exist or have been left behind
	log     *changelog       // nil unless it has one or is to get one
	version schema.Version
	digest  string // of version's shape
	parts   map[uint32]*part
	// open reads which files the parts start with. It is nil once done.
	open func(context.Context) error
	// changed is set if the next round must commit it, and moved if its rows or its shape are the reason.
	changed, moved bool
	format         int // Iceberg's version
	// backfill is set if it is to be copied again once it has been published, as a table with a change log is.
	backfill bool
	tending
	spent []string // folders of finished copies, to remove after the next checkpoint

	// failure is set by the queue, which then leaves the table alone until the loop has dealt with it.
	failure  error
	failures int
	failedAt time.Time
	retryAt  time.Time // set while it is blocked by a failure
	cause    error     // of that
}

func (t *table) target(part *schema.Part) sink.Target {
	target := sink.Target{
		Folder: t.entry.Lake.Folder(), Part: part.OID, Layout: t.version.Layout, Key: t.version.Shape.KeyColumns(part),
		Arrangement: t.version.Arrangement(), FormatVersion: t.format,
	}
	if !t.mirrors() { // a copy's files then only pass through, and go with the log's other leftovers
		target.Folder, target.Arrangement = changelogName(t.entry.Lake).Folder(), schema.Arrangement{}
	}
	return target
}

func (t *table) failed() bool { return t.failure != nil }

// complete reports whether the table has all of its rows, and so can be published.
func (t *table) complete() bool {
	for _, p := range t.parts {
		if p.copy != nil {
			return false
		}
	}
	return t.parts != nil
}

// state is where the table stands now, which its entry learns at the end of the round.
func (t *table) state() cut.State {
	if t.parts == nil || t.complete() && t.entry.State == cut.Live && !t.backfill {
		return t.entry.State
	}
	state := cut.CatchingUp
	for _, p := range t.parts {
		switch {
		case p.copy == nil:
		case p.copy.phase == reading:
			return cut.Copying
		case p.copy.phase == queued:
			state = cut.Waiting
		}
	}
	return state
}

func (t *table) reads() []read {
	var reads []read
	if !t.complete() {
		for _, p := range t.parts {
			if p.read.progress != nil {
				reads = append(reads, p.read)
			}
		}
	}
	return reads
}

func (s *session) closeParts(t *table) {
	s.stopLog(t)
	for _, p := range t.parts {
		p.close()
	}
	t.parts, t.open, t.changed, t.moved, t.backfill = nil, nil, false, false, false
}

// setAside drops a table's unpublished work and stops following it.
func (s *session) setAside(t *table, state cut.State, reason string) {
	for oid := range t.parts {
		s.stream.Reroute(oid)
	}
	s.closeParts(t)
	if t.entry.State != state || t.entry.Reason != reason {
		t.entry.State, t.entry.Reason, t.entry.Work = state, reason, nil
		s.hurry(0)
		switch state {
		case cut.Blocked:
			s.log.Warn("table is blocked", "table", t.name.String(), "reason", reason)
		case cut.Gone:
			s.log.Info("table is gone, and keeps its data in the lake", "table", t.name.String())
		default:
			s.log.Info("table needs a copy", "table", t.name.String(), "reason", reason)
		}
	}
}

// fail sets a table aside until a fresh copy is due. Where the stream simply could not tell all, that is at once.
func (s *session) fail(t *table, err error) {
	const forgiveAfter, promptCopies = 30 * time.Minute, 3
	if time.Since(t.failedAt) > forgiveAfter {
		t.failures = 0
	}
	t.failures, t.failedAt, t.failure, t.iceberg, t.cause = t.failures+1, time.Now(), nil, nil, err
	if needsCopy(err) && t.failures <= promptCopies || t.backfill {
		s.setAside(t, cut.Waiting, err.Error())
		return
	}
	t.retryAt = time.Now().Add(pause.Backoff(t.failures, 5*time.Second, 15*time.Minute))
	s.setAside(t, cut.Blocked, err.Error())
}

func needsCopy(err error) bool {
	return errors.Is(err, sink.ErrRowMissing) || errors.Is(err, ingest.ErrIncomplete) || errors.Is(err, errForeignFile)
}

// strike is a fault of one table that a new session may not meet again.
type strike struct{ error }

func (s *strike) Unwrap() error { return s.error }

type strikes struct {
	mu     sync.Mutex
	counts map[source.Name]int
}

// add returns the table's count after adding n, or clears it if n is zero.
func (s *strikes) add(name source.Name, n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n == 0 {
		delete(s.counts, name)
		return 0
	}
	if s.counts == nil {
		s.counts = map[source.Name]int{}
	}
	s.counts[name] += n
	return s.counts[name]
}

// blame decides whether an error costs one table its place or ends the session, in which case it is returned. A new
// session costs a replay and setting aside costs a copy, so a table gets the benefit of the doubt a few times.
func (s *session) blame(t *table, err error) error {
	allowed := 2
	if t.log != nil { // setting aside would cost its log the changes too
		allowed = 8
	}
	ofAll := errors.Is(err, manifests.ErrConflict) || errors.Is(err, context.Canceled) || sink.IsFull(err)
	switch {
	case err == nil, s.ctx.Err() != nil, ofAll:
		return err
	case !needsCopy(err) && fault.ClassOf(err) == fault.Transient && s.job.strikes.add(t.name, 1) <= allowed:
		return &strike{err}
	}
	t.failure = err
	s.alert()
	return nil
}

// enqueue adds a task that works on a table's files.
func (s *session) enqueue(t *table, size int, work func(context.Context) error) {
	s.queue.add(size, func(ctx context.Context) error { return s.workOn(ctx, t, work) })
}

func (s *session) workOn(ctx context.Context, t *table, work func(context.Context) error) error {
	if t.failed() {
		return nil
	}
	if open := t.open; open != nil {
		t.open = nil
		if err := open(ctx); err != nil {
			return s.blame(t, err)
		}
	}
	return s.blame(t, work(ctx))
}

func (s *session) liveTables() (live []*table) {
	for _, t := range s.tables {
		if t.entry.State == cut.Live {
			live = append(live, t)
		}
	}
	return live
}

func (t *table) isLive() bool { return t.entry.State == cut.Live && t.failure == nil }
