package pipeline_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/internal/pgtest"
	"tarn/pipeline"
	"tarn/source"
)

func outputOf(t *testing.T, example func()) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer file.Close()
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = file
	example()
	output, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	return string(output)
}

func TestTheExamplesRunAgainstPostgreSQL(t *testing.T) {
	db, lake := pgtest.New(t).Database(t), t.TempDir()
	t.Setenv("TARN_SOURCE", db.URL)
	t.Setenv("TARN_LAKE", lake)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	db.Exec("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1), (2), (3)")
	require.Regexp(t, `^public.orders gained {Copy:3 Insert:0 Update:0 Delete:0 Truncate:0}
public.orders is live at .*/public/orders/metadata/v2.metadata.json
$`, outputOf(t, ExamplePipeline_SyncAndTag))

	db.Exec("INSERT INTO orders VALUES (4); DELETE FROM orders WHERE id < 3")
	require.Contains(t, outputOf(t, ExamplePipeline_SyncAndTag), "{Copy:0 Insert:1 Update:0 Delete:2 Truncate:0}")

	p, err := pipeline.New(t.Context(), pipeline.Config{Source: source.Source{URL: db.URL}, Lake: lake})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, p.Sync(ctx)) })
	defer running.Wait()
	defer stop()
	db.Exec("INSERT INTO orders VALUES (5)")
	require.Contains(t, outputOf(t, ExamplePipeline_Wait), "/public/orders/metadata/v5.metadata.json")
}
