package sink

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/manifests"
	"tarn/schema"
	"tarn/wal"
)

// Log writes the rows of a change log that are not committed yet. They may come in any order, and each file is sorted.
// It is for one goroutine at a time, and after an error it only fails.
type Log struct {
	source  schema.Layout // of the changes that it takes
	flushed *Part
	fresh   *Part // what came since the last Flush
	counts  manifests.Counts
}

// OpenLog takes up the files of a Flush. The Target has a Version's LogLayout, and source is that Version's own.
func (s *Sink) OpenLog(t Target, source schema.Layout, flushed []manifests.File) *Log {
	return &Log{source: source, flushed: s.OpenPart(t, flushed), fresh: s.OpenPart(t, nil)}
}

// Add logs changes. If there is a mirror it applies them to that too, and fills in unchanged values from there.
func (l *Log) Add(ctx context.Context, c schema.Changes, mirror *Part) error {
	return l.add(ctx, c, mirror, make([]bool, len(c.Ops)))
}

// add notes which rows it has written.
func (l *Log) add(ctx context.Context, c schema.Changes, mirror *Part, written []bool) error {
	if err := checkChanges(c, len(l.source)); err != nil {
		return err
	}
	l.counts = l.counts.Plus(CountOf(c.Ops))
	if len(c.Unchanged) == 0 || mirror == nil {
		if err := l.write(ctx, c.Rows, entriesOf(c, l.source)); err != nil || mirror == nil {
			return err
		}
		for row := range written {
			written[row] = true
		}
		return mirror.Apply(ctx, c)
	}
	entryOf := entriesOf(schema.Changes{Ops: c.Ops, Stamps: c.Stamps}, nil)
	whole := &completed{builder: schema.NewBuilder(l.source), limit: mirror.sink.batchBytes}
	whole.each = func(record arrow.RecordBatch, rows []int32) error {
		for _, row := range rows {
			written[row] = true
		}
		return l.write(ctx, record, func(i int) entry { return entryOf(int(rows[i])) })
	}
	return mirror.do(ctx, func() error { return mirror.apply(ctx, c, whole) })
}

// Truncate logs the removal of every row.
func (l *Log) Truncate(ctx context.Context, at Place) error {
	if at.XID != 0 {
		l.counts.Truncate++
	}
	nulls := schema.NewBuilder(l.source)
	for column := range l.source {
		nulls.Null(column)
	}
	nulls.EndRow(at.LSN)
	record := nulls.Record()
	defer record.Release()
	return l.write(ctx, record, func(int) entry { return entry{op: opTruncate, Stamp: at.Stamp} })
}

func (l *Log) write(ctx context.Context, rows arrow.RecordBatch, entryOf func(row int) entry) error {
	p := l.fresh
	return p.do(ctx, func() error {
		if err := p.limitHeld(ctx); err != nil {
			return err
		}
		record := logRecord(p.target.Layout, rows, entryOf, 0)
		defer record.Release()
		return p.writer.hold(record)
	})
}

// Evolve moves to the layouts of a later Version.
func (l *Log) Evolve(ctx context.Context, t Target, source schema.Layout) error {
	l.source = source
	if err := l.flushed.Evolve(ctx, t, nil); err != nil {
		return err
	}
	return l.fresh.Evolve(ctx, t, nil)
}

// Flush uploads everything, and returns all the files that the Log has.
func (l *Log) Flush(ctx context.Context) ([]manifests.File, error) {
	files, err := l.fresh.Flush(ctx)
	if err == nil {
		err = l.flushed.Merge(ctx, files, false)
	}
	if err != nil {
		return nil, err
	}
	l.Rollback()
	return l.flushed.Flush(ctx)
}

// Rollback drops what came since the last Flush.
func (l *Log) Rollback() {
	l.fresh.Close()
	l.fresh = l.fresh.sink.OpenPart(l.fresh.target, nil)
}

// Clear forgets every file, for when they have been committed.
func (l *Log) Clear() {
	l.Rollback()
	l.flushed.Close()
	l.flushed = l.fresh.sink.OpenPart(l.fresh.target, nil)
}

// Take moves the rows of another Log of the same Version into this one, and closes the other.
func (l *Log) Take(ctx context.Context, other *Log) error {
	defer other.Close()
	files, err := other.Flush(ctx)
	if err != nil {
		return err
	}
	l.counts = l.counts.Plus(other.counts)
	return l.flushed.Merge(ctx, files, false)
}

// TakeCounts returns what was logged since the last call.
func (l *Log) TakeCounts() (counts manifests.Counts) {
	counts, l.counts = l.counts, manifests.Counts{}
	return counts
}

// Buffered is the memory that Shed would free.
func (l *Log) Buffered() int64 { return l.fresh.Buffered() }

// Shed frees memory.
func (l *Log) Shed(ctx context.Context) error { return l.fresh.Shed(ctx) }

// Close drops what is not flushed.
func (l *Log) Close() {
	l.fresh.Close()
	l.flushed.Close()
}

// DropBelow removes the files of a change log whose rows all lie below a position.
func (p *Part) DropBelow(position wal.LSN) {
	before := len(p.files)
	p.dropFiles(func(f *dataFile) bool {
		_, last := lsnRange(f.File)
		return last != 0 && last < position
	})
	if len(p.files) < before {
		p.era++
	}
}

// Fence keeps compaction from putting rows of either side of these ascending positions into one file.
func (p *Part) Fence(positions []wal.LSN) { p.fences = slices.Clone(positions) }
