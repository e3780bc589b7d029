package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"

	"tarn/store"
)

// auditor follows a table's references as a reader would, with no code of tarn's but the store.
type auditor struct {
	t    *testing.T
	lake store.Store
	seen map[string]bool
}

type metadataFile struct {
	Current   int64 `json:"current-snapshot-id"`
	Snapshots []struct {
		ID   int64  `json:"snapshot-id"`
		List string `json:"manifest-list"`
	}
}

// requireWhole requires each file of a version's current snapshot, or of all of them, to be there at its full length.
func (a auditor) requireWhole(location string, history bool) {
	var table metadataFile
	require.NoError(a.t, json.Unmarshal(a.get(location), &table))
	for _, snapshot := range table.Snapshots {
		if !history && snapshot.ID != table.Current {
			continue
		}
		for _, line := range a.records(snapshot.List) {
			for _, entry := range a.records(line["manifest_path"].(string)) {
				const deleted = 2
				if file := entry["data_file"].(map[string]any); entry["status"] != int32(deleted) {
					size, err := a.lake.Size(a.t.Context(), a.key(file["file_path"].(string)))
					require.NoError(a.t, err)
					require.Equal(a.t, file["file_size_in_bytes"], size, file["file_path"])
				}
			}
		}
	}
}

func (a auditor) key(location string) string {
	key, inside := store.Key(a.lake, location)
	require.True(a.t, inside, location)
	return key
}

func (a auditor) get(location string) []byte {
	data, err := a.lake.Get(a.t.Context(), a.key(location))
	require.NoError(a.t, err)
	return data
}

// records returns none for a file that it has read before.
func (a auditor) records(location string) (records []map[string]any) {
	if a.seen[location] {
		return nil
	}
	a.seen[location] = true
	reader, err := ocf.NewReader(bytes.NewReader(a.get(location)))
	require.NoError(a.t, err, location)
	defer func() { require.NoError(a.t, reader.Close()) }()
	for {
		var record map[string]any
		err := reader.Decode(&record)
		if errors.Is(err, io.EOF) {
			return records
		}
		require.NoError(a.t, err, location)
		records = append(records, record)
	}
}
