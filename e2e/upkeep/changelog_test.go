package upkeep_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChangeLogGoesThroughTheCatalog(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(lake) ([]string, func() string){"Glue": lake.useGlue, "REST": lake.useREST} {
		t.Run(name, func(t *testing.T) {
			p := newLake(t)
			flags, _ := use(p)
			p.fill(100)
			for i, command := range [][]string{
				{"sync", "--once", "--mode=both"}, {"sync", "--once", "--tag=nightly"}, {"backfill", "t"}, brief("compact"),
			} {
				p.Exec(scatter(i, 20, 100) + "; ALTER TABLE t ADD IF NOT EXISTS c" + command[0] + " int")
				p.OK(append(command, flags...)...)
			}
			p.Equal()
			p.LogEqual("t", "id")
			require.Len(t, p.Log("t").Changes, strings.Count(p.OK("changes", "t").Stdout, "\n"))
		})
	}
}

func TestAnotherEngineCostsAChangeLogNoChange(t *testing.T) {
	for _, mode := range []string{"both", "changelog"} {
		t.Run(mode, func(t *testing.T) {
			p := newLake(t)
			p.Exec("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
			p.Sync("--mode", mode)
			log := func() string { return p.Latest().Table("t").Changelog.MetadataLocation }

			p.engine("delete", log(), "_tarn_seq >= 0")
			reported := p.Latest().LSN
			p.OK("compact") // loads the table, on a source that may have written nothing since
			require.Equal(t, []string{"truncate", "copy 1", "copy 2"}, p.Log("t").Lines())
			require.GreaterOrEqual(t, p.Log("t").Changes[0].LSN, reported)

			p.engine("delete", log(), "_tarn_seq >= 0")
			p.Exec("DELETE FROM t WHERE id = 1")
			p.Sync()
			require.Equal(t, []string{"delete 1", "truncate", "copy 2"}, p.Log("t").Lines())
			p.LogEqual("t", "id")
		})
	}
}
