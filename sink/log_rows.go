package sink

import (
	"context"
	"encoding/binary"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/manifests"
	"tarn/schema"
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
func (l *Log) addAll(ctx context.Context, rows *Part, op string, at Place, next *atomic.Int64) (count int64, err error) {
	if err := rows.do(ctx, func() error { return rows.flush(ctx) }); err != nil {
		return 0, err
	}
	for _, f := range rows.files {
		count += f.Rows - f.deletedRows()
	}
	at.Seq = next.Add(count) - count
	p := l.fresh
	return count, p.do(ctx, func() error {
		unarranged := p.target
		unarranged.Arrangement = schema.Arrangement{}
		w := &Writer{sink: p.sink, ctx: p.ctx, target: unarranged, fileSize: p.sink.fileSize}
		defer w.Abort()
		err := rows.Scan(ctx, func(batch arrow.RecordBatch) error {
			record := logRecord(p.target.Layout, batch, func(row int) entry {
				return entry{op: op, Stamp: schema.Stamp{XID: at.XID, Time: at.Time, Seq: at.Seq + int64(row)}}
			}, at.LSN)
			defer record.Release()
			at.Seq += batch.NumRows()
			return w.Write(record)
		})
		if err != nil {
			return err
		}
		upload := w.Finish()
		for _, t := range upload.transfers {
			f := &dataFile{File: arrangedAsLog(t.file, at), upload: t, private: true}
			p.files = append(p.files, p.join(f)...)
		}
		return upload.err
	})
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
