package model

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Each buffer of the stream ends a round here, so one would end in the life of a partition that no round has seen.
func TestNoRoundEndsInTheLifeOfAPartitionThatHasGone(t *testing.T) {
	const create = "CREATE TABLE brief PARTITION OF parted FOR VALUES FROM (400) TO (500)"
	const bulky = "UPDATE keyed SET a = long(id)"
	eager := settings{Interval: 1, Sizes: 1 << 16, Pauses: 30}
	live := func(w *world) {
		w.migrate(create)
		for range 6 {
			w.migrate("INSERT INTO parted SELECT greatest(max(id) + 1, 400) FROM parted; " + bulky)
		}
	}
	whileDown := func(end string) func(*world) {
		return func(w *world) {
			w.settle()
			w.stopAll()
			live(w)
			w.migrate(end)
		}
	}
	cluster := newCluster(t)
	for name, c := range map[string]struct {
		publication publication
		play        func(*world)
	}{
		"dropped":          {allTables, whileDown("DROP TABLE brief")},
		"dropped via root": {viaRoot, whileDown("DROP TABLE brief")},
		"detached": {own, func(w *world) {
			whileDown("SELECT")(w)
			w.exclusively(step{}, always("ALTER TABLE parted DETACH PARTITION brief"), "parted", "brief")
		}},
		"seen only by the patrol": {own, func(w *world) {
			w.settle()
			lake := w.processes[0].store
			lake.doom(freezes, 0, "")
			w.migrate("UPDATE keyed SET b = 0")
			w.await("the lake stalls", func() bool { _, _, frozen := lake.state(); return frozen })
			w.migrate("UPDATE keyed SET b = 1")
			w.migrate(create + "; INSERT INTO parted VALUES (400)")
			for range 6 {
				w.migrate(bulky)
			}
			w.await("the partition is published", func() bool {
				return w.query(w.db.Conn.PgConn(), "SELECT 1 FROM pg_publication_rel WHERE prrelid = 'brief'::regclass") != nil
			})
			w.migrate("DROP TABLE brief")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			require.Empty(t, try(t, cluster, setup{Publication: c.publication, Settings: eager}, &tally{}, c.play))
		})
	}
}

func (w *world) migrate(sql string) {
	w.exclusively(step{}, always(sql), "keyed", "parted")
}
