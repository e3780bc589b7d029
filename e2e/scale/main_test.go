// Package scale_test checks the ways past one machine: copies shared by workers, and several pipelines in one lake.
package scale_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
)

var suite rig.Suite

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the tests mostly wait; the command line still has the last word
	os.Exit(suite.Run(m, "autovacuum=off", "log_line_prefix=%d|%a|"))
}

// slowly makes a task take a second.
const slowly = "--copy-rate=32KiB"

// shared is a pipeline whose commands all take part in one shared copy, with tasks of eight blocks.
type shared struct {
	*rig.Pipeline
	t *testing.T
}

func newShared(t *testing.T) shared {
	t.Parallel()
	p := suite.New(t)
	p.Sudo("ALTER DATABASE " + p.Name + " SET log_statement = 'all'")
	p.Env = append(p.Env, "TARN_SHARE=scheduled__2027-01-01T00:00:00+00:00/../'", "TARN_TARGET_FILE_SIZE=16KiB",
		"TARN_COPY_WORKERS=1")
	return shared{p, t}
}

// keyed makes a table of about a task for each 250 rows.
func keyed(name string, rows int) string {
	return fmt.Sprintf(`CREATE TABLE %[1]s (id int PRIMARY KEY, v text);
		INSERT INTO %[1]s SELECT i, repeat(md5(i::text), 7) FROM generate_series(1, %d) i;`, name, rows)
}

// worker starts one with a cache of its own, as on another machine.
func (p shared) worker(index, count int, flags ...string) *rig.Process {
	return p.Start(append([]string{
		"worker", "--index", strconv.Itoa(index), "--count", strconv.Itoa(count), "--cache-dir", p.t.TempDir(),
	}, flags...)...)
}

func (p shared) succeed(processes ...*rig.Process) {
	p.t.Helper()
	for _, process := range processes {
		result := process.Wait()
		require.Zero(p.t, result.Code, result.Stderr)
	}
}

// copies counts the statements that read rows, by the server's own log.
func (p shared) copies() (byWorkers, byCoordinator int) {
	log, err := os.ReadFile(p.Cluster.LogFile())
	require.NoError(p.t, err)
	count := func(application string) int {
		const statement = `LOG: +execute <unnamed>: /\* COPY \(tarn\)`
		return len(regexp.MustCompile(`(?m)^`+p.Name+`\|`+application+`\|`+statement).FindAll(log, -1))
	}
	return count(`tarn worker [^|]+`), count("tarn")
}

func (p shared) requireOnlyWorkersRead() {
	p.t.Helper()
	byWorkers, byCoordinator := p.copies()
	require.Positive(p.t, byWorkers)
	require.Zero(p.t, byCoordinator)
}

// readers counts the workers' sessions that hold a table's lock.
func (p shared) readers(table string) int {
	return rig.Value[int](p.Pipeline, `SELECT count(DISTINCT pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE datname = current_database() AND application_name LIKE 'tarn worker %'
			AND relation = $1::text::regclass`, table)
}

// plan waits for one in a lake that is a folder, and returns its path.
func (p shared) plan(coordinator *rig.Process) string {
	var paths []string
	coordinator.Eventually("a plan is posted", func() bool {
		paths, _ = filepath.Glob(filepath.Join(p.Lake, "_tarn", p.Slot, "copies", "*", "notices", "*.json"))
		return len(paths) > 0
	})
	return paths[0]
}
