package changelog_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/pgtest"
	"tarn/internal/rig"
)

func removeFiles(t *testing.T, folder string) {
	require.DirExists(t, folder)
	require.NoError(t, os.RemoveAll(folder))
}

// Each statement writes its own number into the one row that it touches, so the log can be checked for each.
func TestLogHasEveryChangeOnceAcrossKillsDDLAndBackfills(t *testing.T) {
	inEachMode(t, func(t *testing.T, p *rig.Pipeline, mode string) {
		random := rand.New(rand.NewPCG(7, uint64(len(mode))))
		p.Exec(documents + "INSERT INTO t SELECT g, 0, big('a') FROM generate_series(1, 40) g")
		p.Sync("--mode", mode)
		follow := func() *rig.Process { return p.Follow("--commit-interval", "20ms", "--target-file-size", "16KiB") }
		sync, ids, written := follow(), slices.Collect(rangeOf(1, 40)), 0
		var backfills []*rig.Process
		for step := range 24 {
			for range 15 {
				written++
				i := random.IntN(len(ids))
				switch id := ids[i]; random.IntN(4) {
				case 0:
					p.Exec(fmt.Sprintf("DELETE FROM t WHERE id = %d; "+
						"INSERT INTO t (id, n, body) VALUES (%[1]d, %d, big('b'))", id, written))
				case 1:
					ids[i] = 1000 + written
					p.Exec(fmt.Sprintf("UPDATE t SET id = %d, n = %d WHERE id = %d", ids[i], written, id))
				default:
					p.Exec(fmt.Sprintf("UPDATE t SET n = %d WHERE id = %d", written, id))
				}
			}
			switch step % 8 {
			case 1:
				p.Exec(fmt.Sprintf("ALTER TABLE t ADD c%d int DEFAULT %s", step, []string{"NULL", "5"}[step/8%2]))
			case 3:
				backfills = append(backfills, p.Start("backfill", "t"))
			case 4:
				p.Exec(fmt.Sprintf("ALTER TABLE t RENAME c%d TO d%[1]d", step-3))
			case 7:
				require.Zero(t, backfills[len(backfills)-1].Wait().Code)
				sync.CatchUp("t")
			default:
				sync.Kill()
				sync = follow()
			}
		}
		sync.Stop()
		p.Sync()
		equal(p, "id")
		var numbers []int
		for _, c := range p.Log("t").Changes {
			if c.Op == "insert" || c.Op == "update" {
				n, _ := strconv.Atoi(*c.Row[1])
				numbers = append(numbers, n)
			}
		}
		require.Equal(t, slices.Collect(rangeOf(1, written)), numbers)
	})
}

func rangeOf(first, last int) func(func(int) bool) {
	return func(yield func(int) bool) {
		for n := first; n <= last && yield(n); {
			n++
		}
	}
}

func TestCrashBetweenTheMirrorsCommitAndTheLogsLosesNothing(t *testing.T) {
	p := suite.New(t)
	p.Exec(documents + "INSERT INTO t VALUES (1, 0, big('a'))")
	p.Sync("--mode", "both")
	// A folder where the log's next version belongs fails that commit alone.
	obstacle := filepath.Join(p.Lake, "public/t__changes/metadata/v3.metadata.json")
	p.Exec("UPDATE t SET n = 1")
	sync := p.Follow()
	sync.CatchUp("t")
	require.NoError(t, os.Mkdir(obstacle, 0o700))
	p.Exec("UPDATE t SET n = 2")
	sync.AwaitLog("starting again")
	sync.Kill()
	require.FileExists(t, filepath.Join(p.Lake, "public/t/metadata/v3.metadata.json"), "the mirror is ahead")
	require.NoError(t, os.Remove(obstacle))
	p.Exec("UPDATE t SET n = 3")
	p.Sync()
	require.Equal(t, []string{"update 1|1|a", "update 1|2|a", "update 1|3|a"}, lines(p)[2:])
	equal(p, "id")
}

func TestLSNsGoOnAfterAResetOntoAClusterWithLowerOnes(t *testing.T) {
	old := suite.NewOn(t, pgtest.New(t))
	old.Exec(documents + "INSERT INTO t VALUES (1, 0, big('a'))")
	for range 4 {
		old.Sudo("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
	}
	old.Sync("--mode", "both", "--tag", "before")
	reached := old.Latest().LSN

	p := suite.NewOn(t, pgtest.New(t))
	p.Lake, p.Slot = old.Lake, old.Slot
	p.Exec(documents + "INSERT INTO t VALUES (1, 1, big('a'))")
	p.OK("reset", "--yes")
	p.Sync()
	require.Less(t, p.Latest().LSN, reached)
	p.Exec("UPDATE t SET n = 2")
	p.OK("backfill", "t")
	require.Equal(t, []string{
		"truncate", "copy 1|0|a", "truncate", "copy 1|1|a", "update 1|2|a", "truncate", "copy 1|2|a",
	}, lines(p))
	equal(p, "id")
	p.OK("verify")
	inMirror := p.Sums(p.Latest().Table("t").MetadataLocation, "_tarn_lsn")[1]
	require.EqualValues(t, p.Log("t").Changes[6].LSN, inMirror)
	require.Equal(t, 5, strings.Count(p.OK("changes", "t", "--from", "before").Stdout, "\n"))
}
