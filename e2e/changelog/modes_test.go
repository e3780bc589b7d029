package changelog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
)

func TestLogBeginsInTheRunThatFindsAPartitionGone(t *testing.T) {
	inEachMode(t, func(t *testing.T, p *rig.Pipeline, mode string) {
		p.Exec(`CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
			CREATE TABLE a PARTITION OF t FOR VALUES IN (1); CREATE TABLE b PARTITION OF t FOR VALUES IN (2);
			INSERT INTO t VALUES (1), (2)`)
		p.Sync()
		p.Exec("DROP TABLE b")
		p.Sync("--mode", mode)
		require.Equal(t, []string{"truncate", "copy 1"}, lines(p))
		equal(p, "id")
	})
}

func TestLogThatIsTakenUpAgainLearnsOfAPartitionThatLeft(t *testing.T) {
	p := suite.New(t)
	p.Exec(`CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE a PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1)`)
	p.Sync("--mode", "both")
	p.Sync("--mode", "mirror")
	p.Exec("DROP TABLE a")
	p.Sync("--mode", "both")
	require.Equal(t, []string{"truncate", "copy 1", "truncate"}, lines(p))
	p.OK("backfill", "t") // of no partition at all
	equal(p, "id")
}
