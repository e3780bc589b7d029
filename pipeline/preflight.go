package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"tarn/fault"
	"tarn/manifests"
	"tarn/source"
)

// settings is what a checkpoint remembers of the selection.
type settings struct {
	Selection source.Selection `json:"selection"`
	Guards    []source.Guard   `json:"guards,omitempty"`
}

func settingsOf(checkpoint *manifests.Checkpoint) (settings, error) {
	var s settings
	if checkpoint == nil || checkpoint.Settings == nil {
		return s, nil
	}
	if err := json.Unmarshal(checkpoint.Settings, &s); err != nil {
		return s, fault.Operator.Errorf("the settings in checkpoint %d are damaged: remove it and run `tarn reset --yes`: %w",
			checkpoint.Sequence, err)
	}
	return s, nil
}

// findings is the source as a start finds it, before anything is made.
type findings struct {
	server    *source.Server
	slots     []source.Slot // of the whole cluster
	slot      *source.Slot  // nil if it is missing
	selector  *source.Selector
	catalog   *source.Catalog
	inventory *source.Inventory
	stamp     string // of catalog
	// problems keep the whole pipeline from starting. Those of single tables are in the inventory.
	problems []source.Problem
	// leftovers are what earlier pipelines have left behind.
	leftovers []source.Problem
}

// preflight changes nothing. It leaves the number of free slots and senders to the caller, who knows the need.
func (p *Pipeline) preflight(
	ctx context.Context, conn *source.Conn, checkpoint *manifests.Checkpoint,
) (*findings, error) {
	return p.preflightFor(ctx, conn, checkpoint, &p.config.Selection)
}

// preflightFor takes a nil selection for the checkpoint's.
func (p *Pipeline) preflightFor(
	ctx context.Context, conn *source.Conn, checkpoint *manifests.Checkpoint, selection *source.Selection,
) (*findings, error) {
	stored, err := settingsOf(checkpoint)
	if err != nil {
		return nil, err
	}
	if selection == nil && checkpoint == nil {
		selection = &p.config.Selection
	}
	f := &findings{}
	chosen := *cmp.Or(selection, &stored.Selection)
	// A run that forgets its flag or its configuration file must not stop a log, or let a column through.
	if chosen.Mode = cmp.Or(chosen.Mode, stored.Selection.Mode); chosen.Settings == nil {
		chosen.Settings = stored.Selection.Settings
	}
	if f.selector, err = chosen.Compile(); err != nil {
		return nil, err
	}
	if f.server, err = conn.Server(ctx); err != nil {
		return nil, err
	}
	if f.slots, err = conn.Slots(ctx); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(f.slots, func(s source.Slot) bool { return s.Name == p.config.Slot }); i >= 0 {
		f.slot = &f.slots[i]
	}
	if f.stamp, err = conn.CatalogStamp(ctx); err != nil {
		return nil, err
	}
	if f.catalog, err = conn.Catalog(ctx, p.publicationName(checkpoint), p.config.Slot); err != nil {
		return nil, err
	}
	f.inventory = f.selector.Inventory(f.catalog, stored.Guards)
	f.findProblems(checkpoint)
	if checkpoint == nil || checkpoint.Publication != f.catalog.Publication.Name {
		if err := p.findNeighbours(ctx, conn, f); err != nil {
			return nil, err
		}
	}
	return f, f.selector.CheckPatterns(f.catalog, stored.Selection.Patterns())
}

func (p *Pipeline) publicationName(checkpoint *manifests.Checkpoint) string {
	if checkpoint == nil {
		return cmp.Or(p.config.Publication, p.config.Slot)
	}
	return cmp.Or(p.config.Publication, checkpoint.Publication, p.config.Slot)
}

func (f *findings) findProblems(checkpoint *manifests.Checkpoint) {
	publication := &f.catalog.Publication
	f.problems = slices.Concat(f.server.Problems(source.Needs{Publication: publication.OID == 0}), publication.Problems())
	if f.slot != nil {
		f.problems = append(f.problems, f.slot.Problems(f.server.Database)...)
	}
	// Making it anew would publish whatever the operator's filters kept back.
	wasOperators := checkpoint != nil && checkpoint.Publication == publication.Name && !checkpoint.OwnPublication
	if publication.OID == 0 && wasOperators {
		f.problems = append(f.problems, source.Problem{
			Cause: fmt.Sprintf("publication %s, which tarn did not make, is gone", publication.Name),
			Fix:   "create it again, or name another with --publication",
		})
	}
}

// findNeighbours looks at the other pipelines of this lake and this database, whose slot or publication may be one
// that the operator has just stopped using.
func (p *Pipeline) findNeighbours(ctx context.Context, conn *source.Conn, f *findings) error {
	owners, err := conn.OwnPublications(ctx)
	if err != nil {
		return err
	}
	others, err := p.lake.Slots(ctx)
	if err != nil {
		return err
	}
	for name, slot := range owners {
		if others = append(others, slot); slot == p.config.Slot && name != f.catalog.Publication.Name {
			sql := "DROP PUBLICATION " + source.Quote(name)
			f.leftovers = append(f.leftovers, source.Problem{
				Cause: fmt.Sprintf("publication %s, which tarn made for this slot, is left behind", name),
				Fix:   "run " + sql, SQL: sql,
			})
		}
	}
	for _, slot := range f.slots {
		if slot.Name != p.config.Slot && slot.ActivePID == 0 && slices.Contains(others, slot.Name) {
			f.leftovers = append(f.leftovers, source.Problem{
				Cause: fmt.Sprintf("slot %s, of another tarn pipeline, is not being read and holds WAL", slot.Name),
				Fix:   fmt.Sprintf("if that pipeline is over, run `tarn teardown --slot %s`", slot.Name),
			})
		}
	}
	return nil
}

// tableProblems are those of the tables, but for the ones that tarn has leave to mend.
func (p *Pipeline) tableProblems(f *findings) []source.Problem {
	var problems []source.Problem
	for _, table := range f.inventory.Tables {
		for _, problem := range table.Problems {
			if !p.config.SetReplicaIdentity || problem.NeedsFull == (source.Name{}) {
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

func refusal(problems []source.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	var hint string
	if slices.ContainsFunc(problems, func(p source.Problem) bool { return p.NeedsFull != source.Name{} }) {
		hint = "\nWith --set-replica-identity tarn sets REPLICA IDENTITY FULL itself, and --exclude leaves a table out."
	}
	return fault.Operator.Errorf("tarn cannot start, and has changed nothing:\n  %s%s",
		source.Explain(problems, "\n  "), hint)
}
