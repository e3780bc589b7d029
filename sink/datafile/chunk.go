package datafile

import (
	"bytes"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// chunk is the finished pages of one column in the open row group. Those that use the dictionary come first.
type chunk struct {
	pages      []dataPage
	dictionary *dictionary // nil if none was tried
	compressed int64
}

// storedPage is a page as the file holds it: its header, and its compressed body.
type storedPage struct {
	data         []byte
	uncompressed int
}

type dataPage struct {
	storedPage
	summary
	encoding format.Encoding
	rows     int64
}

// writtenChunk is what the end of the file will say of a chunk. The indexes are already serialized.
type writtenChunk struct {
	format.ColumnChunk
	columnIndex, offsetIndex []byte
}

func (k *chunk) add(p dataPage) {
	k.pages = append(k.pages, p)
	k.compressed += int64(len(p.data))
}

func (k *chunk) write(w *workspace, out *output, l *leaf, all summary) writtenChunk {
	m := format.ColumnMetaData{
		Type: l.physical, PathInSchema: l.path(), Codec: format.Zstd, Encoding: []format.Encoding{format.RLE},
		NumValues: all.values, Statistics: format.Statistics{NullCount: all.nulls},
	}
	if all.whole() {
		m.Statistics.MinValue, m.Statistics.MaxValue = all.lower, all.upper
	}
	if k.dictionary.size() > 0 {
		m.DictionaryPageOffset = out.written
		writePage(out, &m, k.dictionaryPage(w), format.DictionaryPage, format.Plain)
	}
	m.DataPageOffset = out.written
	var offsets format.OffsetIndex
	var row int64
	for _, p := range k.pages {
		offsets.PageLocations = append(offsets.PageLocations,
			format.PageLocation{Offset: out.written, CompressedPageSize: int32(len(p.data)), FirstRowIndex: row})
		writePage(out, &m, p.storedPage, format.DataPage, p.encoding)
		row += p.rows
	}
	written := writtenChunk{ColumnChunk: format.ColumnChunk{MetaData: m}, offsetIndex: bytes.Clone(w.serialize(&offsets))}
	if index := k.columnIndex(); index != nil && !bytes.Equal(all.lower, all.upper) {
		written.columnIndex = bytes.Clone(w.serialize(index))
	}
	return written
}

// writePage also counts the page. Readers that filter by the dictionary go by the counts to know that it is complete.
func writePage(out *output, m *format.ColumnMetaData, p storedPage, t format.PageType, encoding format.Encoding) {
	out.write(p.data)
	m.TotalCompressedSize += int64(len(p.data))
	m.TotalUncompressedSize += int64(p.uncompressed)
	if !slices.Contains(m.Encoding, encoding) {
		m.Encoding = append(m.Encoding, encoding)
	}
	last := len(m.EncodingStats) - 1
	if last >= 0 && m.EncodingStats[last].PageType == t && m.EncodingStats[last].Encoding == encoding {
		m.EncodingStats[last].Count++
	} else {
		m.EncodingStats = append(m.EncodingStats, format.PageEncodingStats{PageType: t, Encoding: encoding, Count: 1})
	}
}

func (k *chunk) dictionaryPage(w *workspace) storedPage {
	d := k.dictionary
	return w.frame(d.entries, w.compressAny(d.entries), format.PageHeader{
		Type:                 format.DictionaryPage,
		DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(d.count()), Encoding: format.Plain}),
	})
}

// columnIndex returns nil unless the bounds of every page can be given.
func (k *chunk) columnIndex() *format.ColumnIndex {
	index := &format.ColumnIndex{BoundaryOrder: format.Unordered}
	for _, p := range k.pages {
		allNull := p.nulls == p.values
		if !allNull && !p.whole() {
			return nil
		}
		index.NullPages, index.NullCounts = append(index.NullPages, allNull), append(index.NullCounts, p.nulls)
		index.MinValues, index.MaxValues = append(index.MinValues, p.lower), append(index.MaxValues, p.upper)
	}
	return index
}
