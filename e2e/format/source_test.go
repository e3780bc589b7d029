// Package format checks that a lake which an earlier version wrote is opened and continued.
//
// Each testdata/N.zip holds a lake of checkpoint format N, and the history.sql that made its source. Iceberg's paths
// are absolute, so the lake lies in a bucket of a fixed name. The source is built again with the same OIDs and XIDs,
// and its slots are moved to the checkpoints. In the lake only the checkpoints' system_id and database are changed.
package format

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"

	"tarn/internal/pgtest"
	"tarn/internal/rig"
	"tarn/store"
	"tarn/wal"
)

var suite rig.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

const (
	bucket = "tarn-fixture"
	// pastHistory lies past all that initdb and a history write, in any version of PostgreSQL.
	pastHistory = wal.LSN(6 << 24)
)

// world is a new source and an empty lake, with a pipeline for each of Iceberg's format versions.
type world struct {
	*rig.Pipeline
	t         *testing.T
	lake      store.Store
	pipelines []*rig.Pipeline
}

func newWorld(t *testing.T, format int) *world {
	w := &world{Pipeline: suite.NewOn(t, pgtest.New(t, "autovacuum=off")), t: t}
	server := suite.S3(t)
	server.Setenv(t)
	_, _ = server.Client().CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new(bucket)}) // it may exist
	w.Lake, w.Env = fmt.Sprintf("s3://%s/%d", bucket, format), append(w.Env, server.Env()...)
	var err error
	w.lake, err = store.Open(t.Context(), w.Lake)
	require.NoError(t, err)
	w.Eventually("the bucket takes writes", func() bool { return store.Probe(t.Context(), w.lake, "") == nil })
	for _, key := range w.keys() {
		require.NoError(t, w.lake.Delete(t.Context(), key))
	}
	for _, slot := range []string{"two", "three"} {
		p := new(*w.Pipeline)
		p.Slot, p.Env = slot, append([]string{"TARN_TABLES=" + slot + ".*"}, w.Env...)
		w.pipelines = append(w.pipelines, p)
	}
	w.pipelines[1].Configure("[[table]]\nname = 'three.papers'\npartition = ['bucket(2, id)']\nsort = ['id desc']")
	return w
}

func (w *world) keys() (keys []string) {
	for object, err := range w.lake.List(w.t.Context(), "") {
		require.NoError(w.t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

// live runs a history, and calls sync where it says so.
func (w *world) live(history string, sync func(flags ...string)) {
	for i, step := range strings.Split(history, "\n\n") {
		w.Exec(fmt.Sprintf(`DO $$ DECLARE last oid; BEGIN
			LOOP last := lo_create(0); PERFORM lo_unlink(last); EXIT WHEN last::bigint >= %d; END LOOP;
			WHILE pg_current_xact_id()::text::bigint < %d LOOP COMMIT; END LOOP;
		END $$`, 16500+100*i, 1000+100*i))
		w.Exec(step)
		if _, flags, found := strings.Cut(step, "\n-- sync"); found {
			sync(strings.Fields(flags)...)
		}
	}
}

// pass moves the server's log past a position.
func (w *world) pass(position wal.LSN) {
	for rig.Value[bool](w.Pipeline, "SELECT pg_current_wal_lsn() <= $1::text::pg_lsn", position.String()) {
		w.Sudo("SELECT pg_logical_emit_message(true, 'filler', '')")
		w.Sudo("SELECT pg_switch_wal()")
	}
}
