package sink

import (
	"context"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"golang.org/x/sync/errgroup"

	"tarn/manifests"
	"tarn/schema"
	"tarn/sink/datafile"
)

// Copy logs every row of a Part as copied. The rows take their sequence numbers from next, which Parts may share.
func (l *Log) Copy(ctx context.Context, rows *Part, at Place, next *atomic.Int64) error {
	count, err := l.addAll(ctx, rows, opCopy, at, next)
	l.counts.Copy += count
	return err
}

// Delete logs the removal of every row of a Part, one by one.
func (l *Log) Delete(ctx context.Context, rows *Part, at Place, next *atomic.Int64) error {
	_, err := l.addAll(ctx, rows, opDelete, at, next)
	return err
}

// addAll needs no sorting, since the rows share one LSN and are numbered as they come.
func (l *Log) addAll(ctx context.Context, rows *Part, op string, at Place, next *atomic.Int64) (int64, error) {
	if err := rows.do(ctx, func() error { return rows.flush(ctx) }); err != nil {
		return 0, err
	}
	// The large files that are as tarn wrote them go one by one, and all others into shared files.
	var count int64
	batches := [][]*dataFile{nil}
	for _, f := range rows.files {
		if count += f.Rows - f.deletedRows(); f.deletedRows() == 0 && !foreign(f.File) && f.Size >= l.fresh.sink.fileSize/64 {
			batches = append(batches, []*dataFile{f})
		} else {
			batches[0] = append(batches[0], f)
		}
	}
	at.Seq = next.Add(count) - count
	return count, l.fresh.do(ctx, func() error {
		group, groupCtx := errgroup.WithContext(ctx)
		group.SetLimit(2)
		written := make([][]manifests.File, len(batches))
		for i, files := range batches {
			r := &restatement{Log: l, op: op, at: at}
			for _, f := range files {
				at.Seq += f.Rows - f.deletedRows()
			}
			group.Go(func() (err error) {
				written[i], err = r.write(groupCtx, files, i > 0)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		return l.fresh.Merge(ctx, slices.Concat(written...), false)
	})
}

// restatement logs the rows of some files.
type restatement struct {
	*Log
	op string
	at Place // of the next row
}

func (r *restatement) write(ctx context.Context, from []*dataFile, whole bool) ([]manifests.File, error) {
	target := r.fresh.target
	target.Arrangement = schema.Arrangement{}
	w := &Writer{sink: r.fresh.sink, ctx: ctx, target: target, fileSize: r.fresh.sink.fileSize}
	defer w.Abort()
	for _, f := range from {
		var err error
		if whole {
			err = r.graft(ctx, w, f)
		} else {
			err = w.sink.readLive(ctx, f, r.source, func(batch arrow.RecordBatch) error {
				record := r.next(batch)
				defer record.Release()
				return w.Write(record)
			})
		}
		if err != nil {
			return nil, err
		}
	}
	files, err := w.Finish().Wait()
	for i := range files {
		files[i] = arrangedAsLog(files[i], r.at)
	}
	return files, err
}

func (r *restatement) next(batch arrow.RecordBatch) arrow.RecordBatch {
	first := entry{op: r.op, Stamp: r.at.Stamp}
	r.at.Seq += batch.NumRows()
	return logRecord(r.fresh.target.Layout, batch, func(row int) entry {
		e := first
		e.Seq += int64(row)
		return e
	}, r.at.LSN)
}

// graft takes a file's pages as they are, which costs a fraction of decoding and encoding them.
func (r *restatement) graft(ctx context.Context, w *Writer, f *dataFile) error {
	file, err := w.sink.openData(ctx, f)
	if err == nil {
		err = w.start()
	}
	if err != nil {
		return err
	}
	fields := w.target.Layout.Stored()
	sources := make([]int, len(fields))
	for i, field := range r.source {
		sources[i] = field.ID
	}
	sources[len(fields)-1] = schema.ExactFieldID
	blank := nullRecord(r.source, min(f.Rows, datafile.GraftRows))
	err = w.open.encoder.Graft(ctx, file, sources, func(rows int) arrow.RecordBatch {
		return r.next(blank.NewSlice(0, int64(rows)))
	})
	if err == nil {
		err = w.endFile()
	}
	if err != nil {
		return err
	}
	grafted := &w.ended[0].file
	for i, id := range sources {
		if file.Has(id) {
			isThis := func(c manifests.ColumnStats) bool { return c.ID == fields[i].ID }
			grafted.Columns = slices.DeleteFunc(grafted.Columns, isThis)
			if stats, known := datafile.StatsOf(f.File, id); known {
				stats.ID = fields[i].ID
				grafted.Columns = append(grafted.Columns, stats)
			}
		}
	}
	return nil
}

func nullRecord(l schema.Layout, rows int64) arrow.RecordBatch {
	fields := l.Arrow()
	columns := make([]arrow.Array, fields.NumFields())
	for i := range columns {
		columns[i] = array.MakeArrayOfNull(memory.DefaultAllocator, fields.Field(i).Type, int(rows))
	}
	return array.NewRecordBatch(fields, columns, rows)
}

// arrangedAsLog describes a file whose rows stand in order at one LSN.
func arrangedAsLog(f manifests.File, at Place) manifests.File {
	arrangement := schema.LogArrangement()
	field := arrangement.Partition[0]
	start := uint64(at.LSN) / uint64(field.Width) * uint64(field.Width)
	f.Partition = []manifests.PartitionValue{{PartitionField: field, Value: binary.LittleEndian.AppendUint64(nil, start)}}
	f.Sort = arrangement.Sort
	return f
}
