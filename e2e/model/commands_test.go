package model

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/pipeline"
)

// The command's stream stands still after its last round, and so never reaches the other table's snapshot.
func TestACommandEndsAlthoughAnotherTablesCopyWaitsForTheStream(t *testing.T) {
	quick := settings{Interval: 1, Pauses: 30}
	require.Empty(t, try(t, newCluster(t), setup{Settings: quick}, &tally{}, func(w *world) {
		w.settle()
		w.stopAll()
		// With no rows its copy needs no store call.
		w.exclusively(step{}, always("DELETE FROM keyless; ALTER TABLE keyless ALTER b TYPE bigint"), "keyless")
		delaysTheSnapshot := w.enter(0, false)
		w.identify(delaysTheSnapshot)
		begin := make(chan struct{})
		p := w.start("compact late", quick, func(p *pipeline.Pipeline, ctx context.Context) error {
			<-begin
			return p.Compact(ctx, []string{"late"})
		})
		p.store.doom(freezes, 0, "/checkpoints/")
		close(begin)
		w.await("its last round is ending", func() bool { _, _, frozen := p.store.state(); return frozen })
		w.commit(delaysTheSnapshot)
		w.await("the copy is read", func() bool {
			return strings.Contains(w.journal.String(), "msg=copying in="+p.name) && w.query(w.db.Admin.PgConn(),
				"SELECT 1 FROM pg_stat_activity WHERE xact_start IS NOT NULL AND application_name = '"+p.name+
					"' AND backend_type = 'client backend'") == nil
		})
	}))
}
