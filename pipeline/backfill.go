package pipeline

import (
	"context"
	"slices"
	"time"

	"tarn/fault"
	"tarn/source"
)

// Backfill copies the tables that the patterns match again, and returns when the new copies are live.
func (p *Pipeline) Backfill(ctx context.Context, patterns []string) error {
	if len(patterns) == 0 {
		return fault.Usage.Errorf("name the tables to copy again")
	}
	names, err := p.tablesMatching(ctx, patterns)
	if err != nil {
		return err
	}
	return p.askToShare(ctx, &job{only: names, finite: true}, request{Backfill: names})
}

// tablesMatching returns the pipeline's tables that the patterns match, or all of them if there are none.
func (p *Pipeline) tablesMatching(ctx context.Context, patterns []string) ([]source.Name, error) {
	checkpoint, err := p.lake.Checkpoints(p.config.Slot).Latest(ctx)
	if err == nil {
		_, err = p.policyFor(checkpoint)
	}
	if err != nil {
		return nil, err
	}
	if checkpoint == nil {
		return nil, fault.Usage.Errorf(
			"the lake has no pipeline of slot %s: check --lake and --slot, or run `tarn sync` first", p.config.Slot)
	}
	all := []source.Name{}
	for _, entry := range checkpoint.Tables {
		if entry.State != Gone {
			all = append(all, nameOf(entry))
		}
	}
	if len(patterns) == 0 {
		return all, nil
	}
	var names []source.Name
	for _, text := range patterns {
		pattern, err := source.ParsePattern(text)
		if err != nil {
			return nil, err
		}
		matches := slices.DeleteFunc(slices.Clone(all), func(name source.Name) bool { return !pattern.Matches(name) })
		if len(matches) == 0 {
			return nil, fault.Usage.Errorf("%q matches no table of this pipeline: `tarn status` lists them", text)
		}
		names = append(names, matches...)
	}
	slices.SortFunc(names, source.Name.Compare)
	return slices.Compact(names), nil
}

func (t *table) isSharedAs(name string) bool {
	return name != "" && t.entry.Sharing.Name == name && Underway(t.state())
}

// backfill starts the copies. Those that are under way as part of the same shared copy go on, as its retry wants.
func (s *session) backfill(names []source.Name, share string) error {
	var tables []*table
	for _, name := range names {
		if t := s.tables[name]; t != nil && t.want != nil && t.want.Problems == nil && !t.isSharedAs(share) {
			s.setAside(t, Waiting, "a backfill was asked for")
			tables = append(tables, t)
		}
	}
	starting := s.starting
	s.starting = false // what a crash left ahead is not what was asked for
	err := s.update(tables...)
	s.starting = starting
	for _, t := range tables {
		for _, p := range t.parts {
			p.copy.notBefore = time.Time{}
		}
	}
	return err
}
