package datafile

import (
	"context"
	"io"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/manifests"
	"tarn/schema"
)

// The field ids that Iceberg reserves for the columns of a position delete file.
const (
	pathFieldID     = 2147483546
	positionFieldID = 2147483545
)

const deleteBatchRows = 4096

// WriteDeletes writes a position delete file for the data file at url. There must be a position to write.
func (s *Encoders) WriteDeletes(w io.Writer, url string, positions *roaring.Bitmap) (manifests.File, error) {
	numbers := make([]uint64, min(positions.GetCardinality(), deleteBatchRows))
	path := schema.Field{ID: pathFieldID, Name: "file_path", Type: schema.Type{Kind: schema.String}}
	encoder := s.newEncoder(w, newLeaf(path, true), newLeaf(positionField(), true))
	batch := deleteBatch(url, numbers)
	for next := positions.ManyIterator(); ; {
		count := next.NextMany64(0, numbers)
		if count == 0 {
			break
		}
		if err := encoder.Write(batch.NewSlice(0, int64(count))); err != nil {
			return manifests.File{}, err
		}
	}
	return encoder.Close()
}

func positionField() schema.Field {
	return schema.Field{ID: positionFieldID, Name: "pos", Type: schema.Type{Kind: schema.Long}}
}

// deleteBatch makes a batch whose positions are whatever numbers holds at the time.
func deleteBatch(url string, numbers []uint64) arrow.RecordBatch {
	paths, path := schema.NewColumn(schema.Type{Kind: schema.String}), []byte(url)
	for range numbers {
		paths.AppendBytes(path)
	}
	buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(numbers))}
	positions := array.NewInt64Data(array.NewData(arrow.PrimitiveTypes.Int64, len(numbers), buffers, nil, 0, 0))
	fields := []arrow.Field{{Type: arrow.BinaryTypes.String}, {Type: positions.DataType()}}
	columns := []arrow.Array{paths.Array(fields[0].Type), positions}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(numbers)))
}

// Deletes reads the positions of a position delete file.
func (f *File) Deletes(ctx context.Context) (*roaring.Bitmap, error) {
	if f.columns[positionFieldID] == nil {
		return nil, f.source.damaged("it has no column of positions")
	}
	positions := roaring.New()
	layout := schema.Layout{positionField()}
	var numbers []uint32
	err := f.Read(ctx, Selection{Layout: layout, Rows: f.All(), SkipLSN: true}, func(record arrow.RecordBatch) error {
		numbers = numbers[:0]
		for _, position := range record.Column(0).(*array.Int64).Int64Values() {
			if position < 0 || position > MaxRows {
				return f.source.damaged("it holds the position %d", position)
			}
			numbers = append(numbers, uint32(position))
		}
		positions.AddMany(numbers)
		return nil
	})
	return positions, err
}
