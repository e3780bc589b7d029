package sink

import (
	"context"
	"fmt"
	"slices"

	"tarn/sink/keyindex"
)

// enqueue notes the deletes of the rows, written before now, that have the keys of these rows of a batch.
func (p *Part) enqueue(batch *collapsed, rows []int32) {
	if len(p.queue) == 0 {
		p.spans = nil
	}
	if !p.coder.packed {
		p.spans = widen(p.spans, p.target, batch.Rows, rows)
	}
	next := uint64(p.nextRow + p.writer.openRows())
	for _, row := range rows {
		p.queue = append(p.queue, keyindex.Entry{Key: batch.keys[row], N: next})
	}
}

// resolve carries out the queued deletes whose rows are in these files. The queue must be sorted.
func (p *Part) resolve(ctx context.Context, files []*dataFile) (err error) {
	files = slices.DeleteFunc(slices.Clone(files), func(f *dataFile) bool {
		return slices.ContainsFunc(p.spans, func(s span) bool { return s.excludes(f.File) })
	})
	p.queue, err = p.search(ctx, files, p.queue, p.deleteIfOlder)
	return err
}

// deleteIfOlder offers a row to a queued delete.
func (p *Part) deleteIfOlder(e keyindex.Entry, f *dataFile, position uint32) (settled, taken bool) {
	if f.firstRow+int64(position) < int64(e.N) {
		return true, f.remove(position)
	}
	// The oldest live row is younger than the delete, whose own row is therefore missing.
	return p.tolerant, false
}

// resolveEnded leaves in the queue only the deletes whose rows may be in the open file.
func (p *Part) resolveEnded(ctx context.Context) error {
	p.collectFiles()
	keyindex.Sort(p.queue)
	return p.resolve(ctx, p.files)
}

// searchEarly makes a round's first search as soon as deletes begin to pile up. It is the one that builds indexes and
// loads deleted positions, which the stream can hide and the commit cannot.
func (p *Part) searchEarly(ctx context.Context) error {
	if p.searched || len(p.queue) <= 4*smallQueue {
		return nil
	}
	p.searched = true
	return p.resolveEnded(ctx)
}

// resolveAll ends the open file and empties the queue.
func (p *Part) resolveAll(ctx context.Context) error {
	fresh, err := p.endFile(ctx)
	if err != nil {
		return err
	}
	p.searched = false
	// The older files are searched while the fresh ones upload, and may leave no need to index those.
	keyindex.Sort(p.queue)
	if err := p.resolve(ctx, p.files[:len(p.files)-len(fresh)]); err != nil {
		return err
	}
	return p.resolveRest(ctx, fresh)
}

// resolveRest empties the queue, given the last files that it has not been tried on.
func (p *Part) resolveRest(ctx context.Context, files []*dataFile) error {
	if err := p.resolve(ctx, files); err != nil {
		return err
	}
	if len(p.queue) > 0 && !p.tolerant {
		return p.missing(len(p.queue), "to update or delete")
	}
	p.queue = nil
	return nil
}

// shortenQueue brings the queue down to limit, and ends the open file only if it must.
func (p *Part) shortenQueue(ctx context.Context, limit int) error {
	if len(p.queue) <= limit {
		return nil
	}
	if err := p.resolveEnded(ctx); err != nil || len(p.queue) <= limit/2 {
		return err
	}
	fresh, err := p.endFile(ctx)
	if err != nil {
		return err
	}
	return p.resolveRest(ctx, fresh)
}

func (p *Part) missing(rows int, purpose string) error {
	return fmt.Errorf("%s: %w (%d %s)", p.target.Folder, ErrRowMissing, rows, purpose)
}
