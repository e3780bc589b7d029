package sink

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/manifests"
	"tarn/schema"
)

func TestBoundsSpareTheIndexesOfHashedKeys(t *testing.T) {
	long := strings.Repeat("x", 300) // bounds are cut short
	years := func(rest string) []string {
		middle := strings.ReplaceAll("1900@,1969@,1970@,1971@,2000@,2026@", "@", rest)
		return strings.Split("-infinity,"+middle+",infinity", ",")
	}
	for kind, ascending := range map[schema.Kind][]string{
		schema.String:      {"", "a", "b" + long, "b" + long + "y", "c", "d", "é", "\U0010FFFF"},
		schema.Date:        years("-06-01"),
		schema.Timestamptz: years("-06-01 00:00:00+00"),
	} {
		r := newRig(t.Context(), t, t.TempDir(), 128<<20, 128<<20)
		target := Target{Folder: "keys", Layout: schema.Layout{field(idField, "id", kind)}, Key: []int{0}}
		var rows []row
		for _, key := range ascending {
			rows = append(rows, row{map[int]string{idField: key}, 1})
		}
		var files []manifests.File
		for pair := range slices.Chunk(rows, 2) {
			files = append(files, r.copyRows(target, pair)...)
		}
		for _, doomed := range rows {
			require.NoError(t, os.RemoveAll(r.cache))
			p := r.sink.OpenPart(target, files)
			changes := schema.Changes{Rows: r.record(target.Layout, []row{doomed}), Ops: []schema.Op{schema.Delete}}
			require.NoError(t, p.Apply(r.ctx, changes))
			require.Len(t, r.scan(p, false), len(rows)-1)
			indexes, err := os.ReadDir(filepath.Join(r.cache, indexFolder))
			require.NoError(t, err)
			require.Len(t, indexes, 1, "%s %v", kind, doomed)
			p.Close()
		}
	}
}
