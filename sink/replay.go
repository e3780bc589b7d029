package sink

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"sort"

	"github.com/klauspost/compress/zstd"

	"tarn/manifests"
	"tarn/schema"
	"tarn/sink/datafile"
	"tarn/store"
	"tarn/wal"
)

const replayReadBytes = 4 << 20

// Replay applies the staged changes and truncations with from <= commit LSN < to. A zero to means no end. They must
// have been staged with the Part's present layout.
func (p *Part) Replay(ctx context.Context, staged []manifests.File, from, to wal.LSN) error {
	return p.do(ctx, func() error {
		apply := func(c schema.Changes) error { return p.apply(ctx, c, nil) }
		return p.sink.replay(ctx, replay{staged, p.target.Layout, from, to, apply, p.Truncate})
	})
}

// replay says which staged changes to give to whom.
type replay struct {
	staged   []manifests.File
	layout   schema.Layout
	from, to wal.LSN
	apply    func(schema.Changes) error
	truncate func()
}

func (s *Sink) replay(ctx context.Context, r replay) error {
	if r.to == 0 {
		r.to = math.MaxUint64
	}
	decoder, err := newFrameDecoder()
	if err != nil {
		return err
	}
	defer decoder.Close()
	for _, file := range r.staged {
		if err := (fileReplay{r, s.store, decoder, file}).run(ctx); err != nil {
			return err
		}
	}
	return nil
}

type fileReplay struct {
	replay
	store   store.Store
	decoder *zstd.Decoder
	file    manifests.File
}

func (r fileReplay) run(ctx context.Context) error {
	s := r.store
	object := io.NewSectionReader(objectReader{ctx, s, r.file.Key}, 0, r.file.Size)
	reader := bufio.NewReaderSize(object, int(min(r.file.Size, replayReadBytes)))
	for left := r.file.Size; left > 0; {
		f, err := readFrame(reader, left)
		left -= frameHeaderSize + int64(len(f.body))
		switch {
		case errors.Is(err, errBadFrame):
			return datafile.Damaged(s, r.file.Key, err)
		case err != nil:
			return datafile.ReadError(s, r.file.Key, err)
		case f.first >= r.to:
			return nil
		case f.last < r.from:
		case len(f.body) == 0:
			r.truncate()
		default:
			if err := r.give(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r fileReplay) give(f frame) error {
	c, err := decodeChanges(r.decoder, f.body, r.layout.Arrow())
	if err != nil {
		return datafile.Damaged(r.store, r.file.Key, err)
	}
	defer c.Rows.Release()
	rows := schema.View(r.layout, c.Rows)
	start := sort.Search(rows.Len(), func(row int) bool { return rows.LSN(row) >= r.from })
	end := max(start, sort.Search(rows.Len(), func(row int) bool { return rows.LSN(row) >= r.to }))
	if start == end {
		return nil
	}
	within := schema.Changes{
		Rows: c.Rows.NewSlice(int64(start), int64(end)), Ops: c.Ops[start:end], Stamps: c.Stamps[start:end],
	}
	defer within.Rows.Release()
	for _, cell := range c.Unchanged {
		if cell.Row >= start && cell.Row < end {
			within.Unchanged = append(within.Unchanged, schema.Cell{Row: cell.Row - start, Column: cell.Column})
		}
	}
	return r.apply(within)
}

type objectReader struct {
	ctx   context.Context
	store store.Store
	key   string
}

func (o objectReader) ReadAt(p []byte, offset int64) (int, error) {
	if err := o.store.ReadAt(o.ctx, o.key, p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}
