package datafile_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"

	"tarn/schema"
	"tarn/sink/datafile"
	"tarn/store"
)

const testRows = 3000

func testLayout() schema.Layout {
	return schema.Layout{
		{ID: 3, Name: "number", Type: schema.Type{Kind: schema.Long}},
		{ID: 4, Name: "flag", Type: schema.Type{Kind: schema.Boolean}},
		{ID: 5, Name: "word", Type: schema.Type{Kind: schema.String}},
		{ID: 6, Name: "list", Type: schema.Type{Kind: schema.Int, Delimiter: ','}},
	}
}

func randomRows(t *testing.T, random *rand.Rand) arrow.RecordBatch {
	b := schema.NewBuilder(testLayout())
	for row := range testRows {
		elements := make([]string, []int{0, 1, 3, 7, 1500}[random.IntN(4)+row%500/499])
		for i := range elements {
			elements[i] = []string{"NULL", fmt.Sprint(random.IntN(50))}[min(random.IntN(9), 1)]
		}
		for column, text := range []string{
			fmt.Sprint(row), []string{"t", "f"}[random.IntN(2)], strings.Repeat("w", random.IntN(20)),
			"{" + strings.Join(elements, ",") + "}",
		} {
			if column > 0 && random.IntN(5) == 0 {
				b.Null(column)
			} else {
				require.NoError(t, b.Text(column, []byte(text)))
			}
		}
		b.EndRow(1)
	}
	return b.Record()
}

// openWritten writes as another engine might, with many small pages and row groups.
func openWritten(t *testing.T, record arrow.RecordBatch, properties ...parquet.WriterProperty) *datafile.File {
	var data bytes.Buffer
	properties = append(properties,
		parquet.WithDataPageSize(64), parquet.WithBatchSize(50), parquet.WithMaxRowGroupLength(700))
	w, err := pqarrow.NewFileWriter(
		record.Schema(), &data, parquet.NewWriterProperties(properties...), pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.Write(record), w.Close()))
	lake, err := store.Open(t.Context(), t.TempDir())
	require.NoError(t, err)
	require.NoError(t, store.PutBytes(t.Context(), lake, "file", data.Bytes()))
	file, err := datafile.Open(t.Context(), lake, "file", int64(data.Len()), 1<<20)
	require.NoError(t, err)
	return file
}

func rowValues(layout schema.Layout, columns int, record arrow.RecordBatch) (values [][]byte) {
	rows := schema.View(layout, record)
	for row := range rows.Len() {
		var value []byte
		for column := range columns {
			value = rows.AppendValue(value, column, row)
		}
		values = append(values, value)
	}
	return values
}

func TestAnySelectionOfRowsIsReadInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	record := randomRows(t, random)
	for variant := range 8 {
		layout := testLayout()[:4-variant%3/2] // fewer columns are read in more lanes
		all := rowValues(testLayout(), len(layout), record)
		file := openWritten(t, record, parquet.WithDictionaryDefault(variant&1 > 0),
			parquet.WithPageIndexEnabled(variant&2 > 0), parquet.WithDataPageVersion(parquet.DataPageVersion(variant>>2)))
		for _, share := range []float64{0.001, 0.05, 0.4, 0.9, 1} {
			var want, got [][]byte
			selection := datafile.Selection{Layout: layout, Rows: roaring.New()}
			for row := range testRows {
				if random.Float64() < share {
					selection.Rows.AddInt(row)
					want = append(want, all[row])
				}
			}
			require.NoError(t, file.Read(t.Context(), selection, func(record arrow.RecordBatch) error {
				got = append(got, rowValues(layout, len(layout), record)...)
				return nil
			}))
			require.Equal(t, want, got, "variant %d, share %v", variant, share)
		}
	}
}

func TestReadEndsAtTheCallersError(t *testing.T) {
	file := openWritten(t, randomRows(t, rand.New(rand.NewPCG(3, 4))))
	enough, calls := errors.New("enough"), 0
	err := file.Read(t.Context(), datafile.Selection{Layout: testLayout(), Rows: file.All()},
		func(arrow.RecordBatch) error {
			calls++
			return enough
		})
	require.ErrorIs(t, err, enough)
	require.Equal(t, 1, calls)
}
