// Package torture runs the tarn binary under a steady load while everything around it fails.
//
// By default the storm lasts until each kind of fault has taken effect once. TORTURE_FOR=30m makes it last that long,
// and TORTURE_SEED chooses the faults and the load. Timing is the machine's, so a seed repeats a run only roughly.
package torture

import (
	"flag"
	"os"
	"testing"

	"tarn/internal/rig"
)

var suite rig.Suite

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // all but the storm mostly wait; the command line still decides
	os.Exit(suite.Run(m))
}

// small returns a pipeline with the table t, on the shared cluster.
func small(t *testing.T) *rig.Pipeline {
	t.Parallel()
	p := suite.New(t)
	p.Exec("CREATE TABLE t (id serial PRIMARY KEY, n int); INSERT INTO t (n) SELECT generate_series(1, 100)")
	return p
}

// mirrors requires that a running sync takes in one more change, and that the lake is then exact.
func mirrors(p *rig.Pipeline, sync *rig.Process) {
	p.Exec("UPDATE t SET n = n + 1 WHERE id % 10 = 0; INSERT INTO t (n) VALUES (0)")
	sync.CatchUp("t")
	p.Equal("t")
}
