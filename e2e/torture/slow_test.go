package torture

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRoundsKeepUpWhenEachTakesLongerThanTheInterval(t *testing.T) {
	p := small(t)
	gate, env := newGate(t, p)
	p.Env = env
	sync := p.Follow("--commit-interval=50ms")
	sync.CatchUp("t")
	gate.mischief.Store(&mischief{do: dawdle, every: 3})
	p.Exec(`DO $$ BEGIN
		FOR i IN 1..400 LOOP INSERT INTO t (n) VALUES (i); COMMIT; PERFORM pg_sleep(0.02); END LOOP;
	END $$`)
	before := p.Latest().Sequence
	require.LessOrEqual(t, sync.CatchUp("t").Sequence-before, uint64(6), "a round takes in next to nothing")
	p.Equal()
}
