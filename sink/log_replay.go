package sink

import (
	"context"
	"errors"

	"tarn/fault"
	"tarn/manifests"
	"tarn/schema"
	"tarn/wal"
)

// Replay logs the staged changes from a position on, and applies them to the mirror if there is one. Truncations are
// only applied: whoever staged one has logged it.
func (l *Log) Replay(ctx context.Context, staged []manifests.File, from wal.LSN, mirror *Part) error {
	return l.fresh.sink.replay(ctx, replay{staged: staged, layout: l.source, from: from,
		apply: func(c schema.Changes) error { return l.Add(ctx, c, mirror) },
		truncate: func() {
			if mirror != nil {
				mirror.Truncate()
			}
		},
	})
}

var errFound = errors.New("found")

// Carry logs the staged changes below a position, which a fresh copy has made needless for the mirror. Unchanged values
// come from the old rows, if there are any, while those can be read: their damage may be why they are replaced.
func (l *Log) Carry(ctx context.Context, staged []manifests.File, to wal.LSN, old *Part) error {
	r := replay{staged: staged, layout: l.source, to: to, truncate: func() {}, apply: func(c schema.Changes) error {
		if len(c.Unchanged) > 0 {
			return errFound
		}
		return nil
	}}
	if old != nil {
		// Following the old rows takes their key index, which is worth building only if a value is needed.
		if err := l.fresh.sink.replay(ctx, r); err == nil {
			old = nil
		} else if !errors.Is(err, errFound) {
			return err
		}
	}
	r.truncate = func() {
		if old != nil {
			old.Truncate()
		}
	}
	r.apply = func(c schema.Changes) error {
		written := make([]bool, len(c.Ops))
		err := l.add(ctx, c, old, written)
		if old == nil || !errors.Is(err, ErrRowMissing) && fault.ClassOf(err) != fault.Operator {
			return err
		}
		old = nil
		return l.addRest(ctx, c, written)
	}
	return l.fresh.sink.replay(ctx, r)
}

// addRest logs the rows that are not written yet, as the server sent them.
func (l *Log) addRest(ctx context.Context, c schema.Changes, written []bool) error {
	rest, from := schema.NewBuilder(l.source), schema.View(l.source, c.Rows)
	var rows []int
	for row, done := range written {
		if !done {
			rest.CopyRows(from, row, row+1)
			rows = append(rows, row)
		}
	}
	if rows == nil {
		return nil
	}
	record, entryOf := rest.Record(), entriesOf(c, l.source)
	defer record.Release()
	return l.write(ctx, record, func(i int) entry { return entryOf(rows[i]) })
}
