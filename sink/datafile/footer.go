package datafile

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// createdBy has the form that Parquet's Java library parses.
const createdBy = "tarn version 1"

type writtenGroup struct {
	offset, rows int64
	chunks       []writtenChunk
}

// writeFooter puts the offset indexes last but for the footer, so that a reader's first request brings them along.
func (e *Encoder) writeFooter(w *workspace) {
	e.eachChunk(func(c *writtenChunk) {
		if c.columnIndex != nil {
			c.ColumnIndexOffset, c.ColumnIndexLength = e.out.written, int32(len(c.columnIndex))
			e.out.write(c.columnIndex)
		}
	})
	e.eachChunk(func(c *writtenChunk) {
		c.OffsetIndexOffset, c.OffsetIndexLength = e.out.written, int32(len(c.offsetIndex))
		e.out.write(c.offsetIndex)
	})
	footer := w.serialize(e.footer())
	e.out.write(footer)
	e.out.write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), magic...))
}

func (e *Encoder) eachChunk(visit func(*writtenChunk)) {
	for _, group := range e.groups {
		for i := range group.chunks {
			visit(&group.chunks[i])
		}
	}
}

func (e *Encoder) footer() *format.FileMetaData {
	root := format.SchemaElement{
		Name: "schema", RepetitionType: thrift.New(format.Required), NumChildren: thrift.New(int32(len(e.columns))),
	}
	footer := &format.FileMetaData{Version: 1, NumRows: e.rows, CreatedBy: createdBy, Schema: []format.SchemaElement{root}}
	for _, c := range e.columns {
		footer.Schema = append(footer.Schema, c.elements()...)
		footer.ColumnOrders = append(footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	for i, written := range e.groups {
		group := format.RowGroup{NumRows: written.rows, FileOffset: written.offset, Ordinal: int16(i)}
		for _, c := range written.chunks {
			group.Columns = append(group.Columns, c.ColumnChunk)
			group.TotalByteSize += c.MetaData.TotalUncompressedSize
			group.TotalCompressedSize += c.MetaData.TotalCompressedSize
		}
		footer.RowGroups = append(footer.RowGroups, group)
	}
	return footer
}
