//go:build trino

package upkeep_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
	"tarn/internal/trinotest"
)

func TestTrinoReadsAndOptimises(t *testing.T) {
	const sums = "SELECT concat(CAST(count(*) AS varchar), ' ', CAST(sum(id * v) AS varchar), ' ', max(body)) FROM "
	p := newLake(t)
	flags, _ := p.useREST()
	trino, table := trinotest.New(t, suite.S3(t)), "rest."+p.Name+".t"
	ask := func(sql string) string {
		rows, err := trino.Query(t.Context(), sql)
		require.NoError(t, err)
		return strings.Trim(fmt.Sprint(rows), "[]")
	}
	past := map[string]string{}
	requireSame := func() {
		t.Helper()
		snapshot := decode[pastCut](t, p.OK("status", "--json").Stdout).Tables[0].SnapshotID
		for _, filter := range []string{"", " WHERE id BETWEEN 1000 AND 2500 AND v > 0"} {
			answer := rig.Value[string](p.Pipeline, sums+"t"+filter)
			require.Equal(t, answer, ask(sums+table+filter))
			past[fmt.Sprint(sums, table, " FOR VERSION AS OF ", snapshot, filter)] = answer
		}
		p.Equal()
		require.Empty(t, p.Diff(p.location(), rig.Scan{Polars: true}, "TABLE t"))
	}
	change := func(round int) {
		p.Exec(scatter(round, 100, 4000) + fmt.Sprint("; DELETE FROM t WHERE id % 97 = ", round))
	}

	p.fill(4000)
	p.Configure("[[table]]\nname = 't'\nnamespace = '" + p.Name + "'\npartition = ['bucket(3, id)']\nsort = ['v']")
	p.Sync(flags...)
	p.ReadsNoRows(func() {
		change(0)
		p.Sync(append(flags, "--tag=nightly")...)
		requireSame()
		past[sums+table+" FOR VERSION AS OF 'nightly'"] = rig.Value[string](p.Pipeline, sums+"t")
		change(1)
		p.OK(append(flags, "compact")...)
		requireSame()

		change(2)
		p.Sync(flags...)
		ask("ALTER TABLE " + table + " EXECUTE optimize")
		requireSame()
		change(3)
		require.Contains(t, p.Sync(flags...).Stderr, "another engine has optimised")
		requireSame()
		p.OK(append(flags, "compact")...)
		requireSame()
	})
	for query, answer := range past {
		require.Equal(t, answer, ask(query), query)
	}

	ask("DELETE FROM " + table + " WHERE id < 100")
	change(4)
	require.Contains(t, p.Sync(flags...).Stderr, "another engine has changed its rows")
	requireSame()

	for round := 5; round < 8; round++ {
		change(round)
		p.Sync(append(flags, "--mode=both")...)
	}
	changes := p.OK(append(flags, "changes", "t")...).Stdout
	count := ask("SELECT CAST(count(*) AS varchar) FROM " + table + "__changes")
	require.Equal(t, fmt.Sprint(strings.Count(changes, "\n")), count)
	ask("ALTER TABLE " + table + "__changes EXECUTE optimize")
	change(8)
	p.Sync(flags...)
	require.True(t, strings.HasPrefix(p.OK(append(flags, "changes", "t")...).Stdout, changes), "an optimised log")
	p.LogEqual("t", "id")
}
