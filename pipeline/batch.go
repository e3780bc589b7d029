package pipeline

import (
	"context"
	"time"
	"unicode/utf8"

	"tarn/fault"
	"tarn/manifests"
	"tarn/pipeline/cut"
)

// SyncAndTag is SyncOnce, followed by setting an Iceberg tag on every table at one LSN. It fails unless every selected
// table is live.
func (p *Pipeline) SyncAndTag(ctx context.Context, tag string) (*Report, error) {
	const maxTag = 200
	if tag == "" || tag == "main" || len(tag) > maxTag || !utf8.ValidString(tag) {
		return nil, fault.Usage.Errorf("--tag needs a name of up to %d bytes of UTF-8, other than main", maxTag)
	}
	return p.syncOnce(ctx, tag)
}

func (p *Pipeline) syncOnce(ctx context.Context, tag string) (*Report, error) {
	started, j := time.Now(), &job{selection: &p.config.Selection, finite: true}
	from, err := p.lake.Checkpoints(p.config.Slot).Latest(ctx)
	if err != nil {
		return nil, err
	}
	if err = p.runSync(ctx, j); err == nil && tag != "" {
		err = p.tag(ctx, j, tag)
	}
	return p.report(j, started, from), err
}

// tag takes a job that is done on to a tagged cut.
func (p *Pipeline) tag(ctx context.Context, synced *job, tag string) error {
	tagging := &job{target: synced.target} // with a later one it would go on past the tag, and past the report
	if err := p.ask(ctx, tagging, request{Tag: tag}); err != nil {
		return err
	}
	tagged, err := p.lake.Checkpoints(p.config.Slot).Tagged(ctx, tag)
	if err != nil {
		return err
	}
	if tagged == nil || tagged.Sequence <= synced.reached.Sequence {
		return fault.Transient.Errorf("tag %s was not set on every table, because one left the cut meanwhile: "+
			"run this again", tag)
	}
	synced.reached, synced.led = tagged, synced.led || tagging.led
	p.log.Info("tagged every table", "tag", tag, "lsn", tagged.LSN)
	return nil
}

// Compact runs the upkeep of the tables that the patterns match, or of all, to the end. It leaves no delete file but
// for rows that a running Sync deletes meanwhile.
func (p *Pipeline) Compact(ctx context.Context, patterns []string) error {
	names, err := p.tablesMatching(ctx, patterns)
	if err != nil {
		return err
	}
	// A leader takes the request up at once, wherever its stream stands.
	if err := p.run(ctx, &job{only: names, finite: true}); err != nil {
		return err
	}
	return p.ask(ctx, &job{only: names, compact: true}, request{Compact: names})
}

// CutOfTag returns the cut that SyncAndTag last gave this tag.
func (p *Pipeline) CutOfTag(ctx context.Context, tag string) (*cut.Cut, error) {
	checkpoint, err := p.lake.Checkpoints(p.config.Slot).Tagged(ctx, tag)
	if err == nil && checkpoint == nil {
		err = fault.Usage.Errorf("the pipeline of slot %s has no tag %q: `tarn sync --once --tag` sets one",
			p.config.Slot, tag)
	}
	if err != nil {
		return nil, err
	}
	return p.resolve(ctx, checkpoint)
}

// CutAt returns the newest retained cut that is not after a time.
func (p *Pipeline) CutAt(ctx context.Context, at time.Time) (*cut.Cut, error) {
	checkpoint, err := p.lake.Checkpoints(p.config.Slot).At(ctx, at)
	if err == nil && checkpoint == nil {
		err = fault.Usage.Errorf("the pipeline of slot %s retains no cut from %s or before: choose a later time, "+
			"or raise --retain for the future", p.config.Slot, at.Format(time.RFC3339))
	}
	if err != nil {
		return nil, err
	}
	return p.resolve(ctx, checkpoint)
}

func (p *Pipeline) resolve(ctx context.Context, checkpoint *manifests.Checkpoint) (*cut.Cut, error) {
	if _, err := p.policyFor(checkpoint); err != nil {
		return nil, err
	}
	checkpoint, err := p.lake.WithoutRegistering().Resolve(ctx, checkpoint)
	if err != nil {
		return nil, err
	}
	return cut.Of(checkpoint), nil
}
