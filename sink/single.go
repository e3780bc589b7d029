package sink

import (
	"bytes"
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/manifests"
	"tarn/sink/datafile"
	"tarn/store"
)

// WriteFile stores a small batch as one data file of a Target that is not arranged. It needs no Sink and no cache.
func WriteFile(ctx context.Context, s store.Store, t Target, record arrow.RecordBatch) (manifests.File, error) {
	const groupBytes = 8 << 20
	var encoded bytes.Buffer
	encoder := datafile.NewEncoders(groupBytes).New(&encoded, t.Layout)
	if err := encoder.Write(record); err != nil {
		return manifests.File{}, err
	}
	file, err := encoder.Close()
	if err != nil {
		return file, err
	}
	file.Columns = encoder.Stats(t.Key)
	file.Key = t.dataKey(file)
	if err := store.PutBytes(ctx, s, file.Key, encoded.Bytes()); err != nil {
		return file, fmt.Errorf("writing %s: %w", s.URL(file.Key), err)
	}
	return file, nil
}
