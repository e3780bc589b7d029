package datafile

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// GraftRows is the most rows that Graft asks for at once.
const GraftRows = 4 << 10

// Graft writes all the rows of a file that an Encoder made, without decoding the columns that both files have. Sources
// gives each column's field id in that file, where it must have the same type. A column that the file lacks comes from
// fill, which returns a batch of the next so many rows. Stats does not cover the others.
func (e *Encoder) Graft(ctx context.Context, from *File, sources []int, fill func(rows int) arrow.RecordBatch) error {
	w := e.workspaces.Get().(*workspace)
	defer e.workspaces.Put(w)
	g := &graft{Encoder: e, w: w, from: from, leaves: map[int]int{}}
	for i, id := range sources {
		if column := from.columns[id]; column != nil {
			for len(column.Columns()) == 1 {
				column = column.Columns()[0]
			}
			g.leaves[i] = column.Index()
		}
	}
	for _, group := range from.parquet.Metadata().RowGroups {
		if err := g.fillGroup(group.NumRows, fill); err != nil {
			return err
		}
		if err := g.writeGroup(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

// Has reports whether the file has a column with this field id.
func (f *File) Has(id int) bool { return f.columns[id] != nil }

type graft struct {
	*Encoder
	w      *workspace
	from   *File
	leaves map[int]int // of the other file, by column
	buffer []byte
}

func (g *graft) fillGroup(rows int64, fill func(rows int) arrow.RecordBatch) error {
	for ; rows > 0; rows -= GraftRows {
		record := fill(int(min(rows, GraftRows)))
		for i, c := range g.columns {
			if _, grafted := g.leaves[i]; grafted {
				continue
			}
			if err := c.write(g.w, storage(record.Column(i))); err != nil {
				return err
			}
		}
		record.Release()
	}
	return nil
}

func (g *graft) writeGroup(ctx context.Context, group format.RowGroup) (err error) {
	var spans []span
	for _, leaf := range g.leaves {
		pages, columnIndex, offsetIndex := spansOf(&group.Columns[leaf])
		spans = append(spans, pages, columnIndex, offsetIndex)
	}
	stored := &view{ctx: ctx, source: g.from.source}
	if stored.extents, g.buffer, err = g.from.source.fetch(ctx, spans, g.from.memory, g.buffer); err != nil {
		return err
	}
	g.out.begin(g.w.file)
	written := writtenGroup{offset: g.out.written, rows: group.NumRows, chunks: make([]writtenChunk, len(g.columns))}
	for i, c := range g.columns {
		if leaf, grafted := g.leaves[i]; grafted {
			err = g.from.source.decode(func() (err error) {
				written.chunks[i], err = g.moveChunk(stored, group.Columns[leaf], c)
				return err
			})
		} else {
			written.chunks[i], err = c.endChunk(g.w, &g.out)
		}
		if err != nil {
			return err
		}
	}
	g.groups, g.rows = append(g.groups, written), g.rows+group.NumRows
	return g.w.file.Flush()
}

func spansOf(c *format.ColumnChunk) (pages, columnIndex, offsetIndex span) {
	start := c.MetaData.DataPageOffset
	if c.MetaData.DictionaryPageOffset > 0 {
		start = c.MetaData.DictionaryPageOffset
	}
	return span{start, start + c.MetaData.TotalCompressedSize},
		span{c.ColumnIndexOffset, c.ColumnIndexOffset + int64(c.ColumnIndexLength)},
		span{c.OffsetIndexOffset, c.OffsetIndexOffset + int64(c.OffsetIndexLength)}
}

// moveChunk copies a chunk's pages, and shifts all that points at them.
func (g *graft) moveChunk(stored *view, chunk format.ColumnChunk, to *column) (moved writtenChunk, err error) {
	pages, columnIndex, offsetIndex := spansOf(&chunk)
	shift, m := g.out.written-pages.start, chunk.MetaData
	if m.Type != to.physical {
		return moved, errors.New("a column is of another type than its field")
	}
	if m.PathInSchema, m.DataPageOffset = to.path(), m.DataPageOffset+shift; m.DictionaryPageOffset > 0 {
		m.DictionaryPageOffset += shift
	}
	moved.MetaData = m
	var columns, offsets bytes.Buffer
	var index format.OffsetIndex
	err = errors.Join(stored.copyTo(&g.out, pages),
		stored.copyTo(&columns, columnIndex), stored.copyTo(&offsets, offsetIndex))
	if err == nil {
		err = thrift.Unmarshal(&thrift.CompactProtocol{}, offsets.Bytes(), &index)
	}
	for i := range index.PageLocations {
		index.PageLocations[i].Offset += shift
	}
	if moved.offsetIndex = bytes.Clone(g.w.serialize(&index)); columns.Len() > 0 {
		moved.columnIndex = columns.Bytes()
	}
	return moved, err
}

func (v *view) copyTo(w io.Writer, s span) (err error) {
	for s.start < s.end {
		from, found := v.find(s.start)
		if !found {
			if from, err = v.load(s.start, s.end-s.start); err != nil {
				return err
			}
		}
		data := from.data[s.start-from.start : min(s.end-from.start, int64(len(from.data)))]
		_, _ = w.Write(data) // to memory, or to a buffer that keeps its error
		s.start += int64(len(data))
	}
	return nil
}

// Write is write for those who want an io.Writer.
func (o *output) Write(data []byte) (int, error) {
	o.write(data)
	return len(data), nil
}
