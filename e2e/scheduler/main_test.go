// Package scheduler_test checks from outside what a scheduler relies on: a run's report, waiting, and the state table.
package scheduler_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
)

var suite rig.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

const twoTables = `
	CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT g, 0 FROM generate_series(1, 10) g;
	CREATE TABLE quiet (id int PRIMARY KEY); INSERT INTO quiet VALUES (1);`

func newPipeline(t *testing.T) *rig.Pipeline {
	t.Helper()
	t.Parallel()
	p := suite.New(t)
	p.Exec(twoTables)
	return p
}

// lead starts a sync that ends no round on time, and returns once the tables are live.
func lead(p *rig.Pipeline) *rig.Process {
	sync := p.Follow("--commit-interval=1h")
	sync.AwaitLog("streaming")
	p.Sync()
	return sync
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

type cut struct {
	rig.Cut
	Tag string `json:"tag"`
}
