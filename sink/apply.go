package sink

import (
	"context"
	"fmt"
	"slices"

	"tarn/schema"
)

// Apply takes the next changes. It keeps nothing of them. A missing row may show only at a later call.
func (p *Part) Apply(ctx context.Context, c schema.Changes) error {
	return p.do(ctx, func() error { return p.apply(ctx, c, nil) })
}

// apply also gives whole, unless that is nil, every row with its unchanged values filled in.
func (p *Part) apply(ctx context.Context, c schema.Changes, whole *completed) error {
	if len(c.Ops) == 0 {
		return nil
	}
	if err := p.limitHeld(ctx); err != nil {
		return err
	}
	if err := checkChanges(c, len(p.target.Layout)); err != nil {
		return fmt.Errorf("%s: %w", p.target.Folder, err)
	}
	counts := CountOf(c.Ops)
	if p.counts = p.counts.Plus(counts); counts.Insert == int64(len(c.Ops)) {
		return p.writer.Write(c.Rows)
	}
	batch := collapse(c, p.coder.keys(nil, c.Rows))
	for _, row := range batch.removals {
		delete(p.owed, batch.keys[row])
	}
	heirs, err := p.removeOlderRows(ctx, batch, whole != nil)
	if err != nil {
		return err
	}
	if err := p.writeSurvivors(batch); err != nil {
		return err
	}
	if err := p.writeHeirs(ctx, batch, heirs, whole); err != nil {
		return err
	}
	if err := p.searchEarly(ctx); err != nil {
		return err
	}
	return p.shortenQueue(ctx, p.sink.runEntries)
}

// removeOlderRows queues the deletes of a batch, except that it finds and removes at once the rows that hold values
// for its survivors, or for all of its rows.
func (p *Part) removeOlderRows(ctx context.Context, batch *collapsed, all bool) ([]heir, error) {
	descendants := batch.descendants(all)
	heirs, lost, err := p.findAncestors(ctx, batch, descendants)
	if err != nil {
		return nil, err
	}
	if len(lost) > 0 && (all || !p.tolerant) {
		return nil, p.missing(len(lost), "to take unchanged values from")
	}
	for _, row := range lost {
		if err := p.owe(batch.keys[row]); err != nil {
			return nil, err
		}
	}
	p.collectFiles()
	p.enqueue(batch, slices.DeleteFunc(batch.removals, func(row int32) bool { return descendants[row] != nil }))
	return heirs, nil
}

// writeSurvivors writes the surviving rows whose values are all in the batch.
func (p *Part) writeSurvivors(batch *collapsed) error {
	if len(batch.Unchanged) == 0 && !slices.Contains(batch.survives, false) {
		return p.writer.Write(batch.Rows)
	}
	rows, count := schema.View(p.target.Layout, batch.Rows), int32(len(batch.keys))
	whole := func(row int32) bool {
		cells, _ := batch.cells(row)
		return batch.survives[row] && len(cells) == 0
	}
	for row := int32(0); row < count; row++ {
		switch start := row; {
		case whole(row):
			for row+1 < count && whole(row+1) {
				row++
			}
			p.writer.builder().CopyRows(rows, int(start), int(row)+1)
		case batch.survives[row] && !batch.needsAncestor(row):
			batch.assemble(p.writer.builder(), rows, row, ancestorValues{})
		default:
			continue
		}
		if err := p.writer.encodeIfFull(); err != nil {
			return err
		}
	}
	return nil
}
