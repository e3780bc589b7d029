package datafile_test

import (
	"bytes"
	"context"
	"io"
	"strconv"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"

	"tarn/fault"
	"tarn/internal/fuzztest"
	"tarn/manifests"
	"tarn/schema"
	"tarn/sink/datafile"
	"tarn/store"
)

// oneFile is a store in which every key has these bytes.
type oneFile struct {
	store.Store
	data []byte
}

func (oneFile) URL(key string) string { return key }

func (f oneFile) Size(context.Context, string) (int64, error) { return int64(len(f.data)), nil }

func (f oneFile) ReadAt(_ context.Context, _ string, p []byte, offset int64) error {
	if n, _ := bytes.NewReader(f.data).ReadAt(p, offset); n < len(p) {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func smallLayout() schema.Layout {
	return schema.Layout{
		{ID: 3, Name: "id", Type: schema.Type{Kind: schema.Long}},
		{ID: 4, Name: "note", Type: schema.Type{Kind: schema.String}},
		{ID: 5, Name: "list", Type: schema.Type{Kind: schema.Int, Delimiter: ','}},
	}
}

// smallFile has a value that looks like the marker of its checksum.
func smallFile(t testing.TB) []byte {
	b := schema.NewBuilder(smallLayout())
	for row := range 40 {
		for column, text := range []string{strconv.Itoa(row), "tarn.checksum\x18\x0800000000", "{1,NULL}"} {
			if column > 0 && row%7 == 0 {
				b.Null(column)
			} else {
				require.NoError(t, b.Text(column, []byte(text)))
			}
		}
		b.EndRow(9)
	}
	var file bytes.Buffer
	encoder := datafile.NewEncoders(1<<20).New(&file, smallLayout())
	require.NoError(t, encoder.Write(b.Record()))
	_, err := encoder.Close()
	require.NoError(t, err)
	return file.Bytes()
}

// readSmall reads some rows by the offset indexes, and then all.
func readSmall(ctx context.Context, data []byte) (values [][]byte, err error) {
	file, err := datafile.Open(ctx, oneFile{data: data}, "the file", int64(len(data)), 1<<20)
	for _, end := range []uint64{5, 40} {
		if rows := roaring.New(); err == nil {
			rows.AddRange(2, end)
			err = file.Read(ctx, datafile.Selection{Layout: smallLayout(), Rows: rows}, func(record arrow.RecordBatch) error {
				values = append(values, rowValues(smallLayout(), len(smallLayout()), record)...)
				return nil
			})
		}
	}
	return values, err
}

func TestNoFlippedBitChangesARow(t *testing.T) {
	data := smallFile(t)
	want, err := readSmall(t.Context(), data)
	require.NoError(t, err)
	for bit := 0; bit < 8*len(data); bit += 3 {
		// No checksum covers a page's header, and a dictionary's ends with its encoding, which decodes as another too.
		if bytes.HasPrefix(data[bit/8+1:], []byte("\x00\x00\x28\xb5\x2f\xfd")) {
			continue
		}
		data[bit/8] ^= 1 << (bit % 8)
		if got, err := readSmall(t.Context(), data); err != nil {
			require.Equal(t, fault.Operator, fault.ClassOf(err), err)
		} else {
			require.Equal(t, want, got, "bit %d of byte %d", bit%8, bit/8)
		}
		data[bit/8] ^= 1 << (bit % 8)
	}
}

func FuzzParquet(f *testing.F) {
	f.Add(smallFile(f))
	f.Add(bytes.Replace(smallFile(f), []byte("tarn version"), []byte("else version"), 1)) // which needs no checksum
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bounded(t, len(data), func() {
			if _, err := readSmall(t.Context(), data); err != nil {
				require.Equal(t, fault.Operator, fault.ClassOf(err), err)
			}
		})
	})
}

func FuzzDeletionVector(f *testing.F) {
	var file bytes.Buffer
	w, err := datafile.NewVectorWriter(&file)
	require.NoError(f, err)
	blob, err := w.Add("data", roaring.BitmapOf(1, 2, 70000))
	require.NoError(f, err)
	f.Add(file.Bytes(), blob.Offset, blob.Size)
	f.Fuzz(func(t *testing.T, data []byte, offset, size int64) {
		entry := manifests.File{Size: int64(len(data)), Rows: 3, Vector: &manifests.Blob{Offset: offset, Size: size}}
		fuzztest.Bounded(t, len(data), func() {
			if positions, err := datafile.ReadVector(t.Context(), oneFile{data: data}, entry); err == nil {
				require.EqualValues(t, 3, positions.GetCardinality())
			} else {
				require.Equal(t, fault.Operator, fault.ClassOf(err), err)
			}
		})
	})
}
