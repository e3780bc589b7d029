package values_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
)

func TestPublicationsAndTagsOfAnyNameStayNames(t *testing.T) {
	for _, name := range []string{`it's "so", a\'; DROP TABLE t; --`, "../../A.b/%s%2F$1\nlevel=ERROR é😀"} {
		p := suite.New(t)
		p.Exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
		log := p.Sync("--publication", name).Stderr
		require.NotContains(t, log, "\nlevel=ERROR")
		stream(p, "DELETE FROM t WHERE id = 1", "--tag", name)
		require.Equal(t, []string{name}, rig.Values[string](p, "SELECT pubname::text FROM pg_publication"))
		require.NotContains(t, p.OK("status").Stdout, "\nlevel=ERROR")
		p.OK("verify")
		p.OK("doctor")

		var cut struct{ Tag string }
		require.NoError(t, json.Unmarshal([]byte(p.OK("status", "--json", "--tag", name).Stdout), &cut))
		require.Equal(t, name, cut.Tag)
		data, err := os.ReadFile(strings.TrimPrefix(p.Latest().Table("t").MetadataLocation, "file://"))
		require.NoError(t, err)
		var table struct{ Refs map[string]any }
		require.NoError(t, json.Unmarshal(data, &table))
		require.Contains(t, table.Refs, name)
		for _, path := range p.Files(p.Lake) {
			require.Regexp(t, `^[\w./-]+$`, strings.TrimPrefix(path, p.Lake))
		}

		p.AwaitRelease()
		p.OK("teardown", "--yes")
		require.Empty(t, rig.Values[string](p, "SELECT pubname::text FROM pg_publication"))
		p.Equal()
	}
}

func TestASlotOrTagThatCannotBeANameIsRefusedBeforeAnythingIsMade(t *testing.T) {
	p := suite.New(t)
	for _, slot := range []string{"../up", "a'b", `a"b`, "a\n", "A", "slot-index", strings.Repeat("s", 64)} {
		require.Contains(t, p.Exits(2, "sync", "--once", "--slot", slot).Stderr, "not a slot name")
	}
	for _, tag := range []string{"main", strings.Repeat("t", 201)} {
		require.Contains(t, p.Exits(2, "sync", "--once", "--tag", tag).Stderr, "--tag needs a name")
	}
	require.NoDirExists(t, p.Lake)
	require.NoDirExists(t, filepath.Join(p.CacheDir, "..", "up"))
}
