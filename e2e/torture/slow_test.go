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
	before := sync.CatchUp("t").Sequence
	gate.mischief.Store(&mischief{do: dawdle, every: 2})
	p.Exec(`DO $$ BEGIN
		FOR i IN 1..200 LOOP INSERT INTO t (n) VALUES (i); COMMIT; PERFORM pg_sleep(0.02); END LOOP;
	END $$`)
	require.Less(t, sync.CatchUp("t").Sequence-before, uint64(40), "a round takes in next to nothing")
	p.Equal()
}
