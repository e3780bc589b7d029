package torture

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
	"tarn/internal/tcpproxy"
	"tarn/wal"
)

func TestRoundsKeepUpWhenEachTakesLongerThanTheInterval(t *testing.T) {
	p := small(t)
	gate, env := newGate(t, p)
	source := newWire(t, p.URL)
	p.Env, p.Source = env, source.url
	sync := p.Follow()
	sync.CatchUp("t")
	patrols := func(n int) {
		for range n {
			sync.Eventually("tarn looks at the source", source.set(func(*tcpproxy.Link) {}, saying("")).sprung)
		}
	}
	upload := gate.wire.set(stallRequests, saying(".parquet"))
	p.Exec("INSERT INTO t (n) VALUES (1)")
	sync.Eventually("a round is held up", upload.sprung)
	held := p.Latest().Sequence + 1
	p.Exec("INSERT INTO t (n) VALUES (2)")
	patrols(4) // the next round is due, and waits for that one
	p.Exec("DO $$ BEGIN FOR i IN 1..50 LOOP INSERT INTO t (n) VALUES (i); COMMIT; END LOOP; END $$")
	end := rig.Value[wal.LSN](p, "SELECT pg_current_wal_flush_lsn() - '0/0'")
	patrols(12)

	upload.caught.Load().Resume()
	sync.Eventually("the next round ends", func() bool { return p.Latest().Sequence > held })
	require.GreaterOrEqual(t, p.Checkpoints()[held].LSN, end, "it has left out what came meanwhile")
}
