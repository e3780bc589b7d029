package changelog_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
)

func TestEachChangeIsOneRowInOrder(t *testing.T) {
	inEachMode(t, func(t *testing.T, p *rig.Pipeline, mode string) {
		p.Exec(documents + "INSERT INTO t VALUES (1, 0, big('a'))")
		p.Sync("--mode", mode)
		p.Exec("INSERT INTO t VALUES (2, 0, big('b')); UPDATE t SET n = 1 WHERE id = 2")
		p.Exec("UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 3")
		p.Exec("UPDATE t SET body = NULL")
		p.ReadsNoRows(func() { p.Sync() }) // and without the flag
		want := []string{
			"truncate", "copy 1|0|a", "insert 2|0|b", "update 2|1|{b}",
			"update 1|1|{a}", "delete 1|NULL|NULL", "insert 3|1|{a}", "delete 3|NULL|NULL", "update 2|1|NULL",
		}
		unchanged := strings.NewReplacer("{a}", "?", "{b}", "?")
		if mode == "both" {
			unchanged = strings.NewReplacer("{", "", "}", "")
		}
		for i := range want {
			want[i] = unchanged.Replace(want[i])
		}
		require.Equal(t, want, lines(p))
		equal(p, "id")

		changes, status := p.Log("t").Changes, p.Status().Table("t")
		require.Empty(t, changes[1].XID)
		require.Equal(t, rig.Value[string](p, "SELECT xmin::text FROM t"), changes[8].XID)
		require.Equal(t, p.Checkpoints()[0].LSN-1, changes[1].LSN, "a copy stands just before its snapshot")
		require.Equal(t, mode == "both", status.MetadataLocation != "")
		require.Len(t, p.Read(status.ChangelogLocation, rig.Scan{Polars: true, Filter: "_tarn_op = 'delete'"}).Rows, 2)

		p.Exec("TRUNCATE t; INSERT INTO t VALUES (9, 9, 'z')")
		p.Sync()
		require.Equal(t, []string{"truncate", "insert 9|9|z"}, lines(p)[len(want):])
	})
}

// A large file's pages go into the log as they are, so its statistics and page index must still hold there.
func TestCopiedRowsAreFoundByTheirValues(t *testing.T) {
	p := suite.New(t)
	p.Exec(`CREATE TABLE t (id int PRIMARY KEY, gone int, old text, tags uuid[], price numeric(9,2));
		INSERT INTO t SELECT g, g, md5(g::text), ARRAY[md5(g::text)::uuid], CASE g WHEN 7 THEN 'NaN' ELSE -g::numeric END
		FROM generate_series(1, 20000) g`)
	p.Sync("--target-file-size", "200KiB")
	p.Exec("DELETE FROM t WHERE id = 9000")
	p.Exec("ALTER TABLE t DROP gone")
	p.Sync("--target-file-size", "200KiB")
	p.Exec("ALTER TABLE t RENAME old TO new; ALTER TABLE t ADD later int[]")
	p.ReadsNoRows(func() { p.Sync("--target-file-size", "200KiB", "--mode", "both") })
	equal(p, "id")
	location := p.Status().Table("t").ChangelogLocation
	for filter, id := range map[string]string{"id = 15000": "15000", "new = 'c4ca4238a0b923820dcc509a6f75849b'": "1"} {
		for _, polars := range []bool{false, true} {
			scan := rig.Scan{Polars: polars, Filter: filter, Columns: []string{"id"}}
			require.Equal(t, []string{id}, p.Read(location, scan).Lines())
		}
	}
	require.Equal(t, 20000, strings.Count(p.OK("changes", "t").Stdout, "\n"))
}

func TestDeleteHasWhatTheReplicaIdentityGives(t *testing.T) {
	for table, want := range map[string][]string{
		"(id int PRIMARY KEY, n int)": {"update 1|2", "delete 1|2"},
		"(id int, n int)":             {"delete 1|1", "insert 1|2", "delete 1|2"},
	} {
		p := suite.New(t)
		p.Exec("CREATE TABLE t " + table + "; ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1)")
		p.Sync("--mode", "changelog")
		p.Exec("UPDATE t SET n = 2; DELETE FROM t")
		p.Sync()
		require.Equal(t, want, lines(p)[2:])
	}
}

func TestLogFollowsSchemaChanges(t *testing.T) {
	inEachMode(t, func(t *testing.T, p *rig.Pipeline, mode string) {
		p.Exec(documents + `ALTER TABLE t ADD price numeric(5,2), ADD tags text[];
			INSERT INTO t VALUES (1, 0, big('a'), 'NaN', '{x,"y z"}')`)
		p.Sync("--mode", mode)
		for _, change := range []string{
			"ALTER TABLE t ADD extra int", "ALTER TABLE t RENAME body TO words", "ALTER TABLE t RENAME price TO cost",
			"ALTER TABLE t DROP extra", "ALTER TABLE t ALTER cost TYPE numeric(9,2)",
		} {
			p.Exec("UPDATE t SET n = n + 1")
			p.Exec(change)
			p.ReadsNoRows(func() { p.Sync() })
			equal(p, "id")
		}
		require.Len(t, lines(p), 7, "none of those restates the table")

		p.Exec("UPDATE t SET n = 6")
		p.Exec("ALTER TABLE t ADD filled int DEFAULT 7")
		copies := p.CopiesDuring(func() { p.Sync() })
		require.Equal(t, mode == "both", len(copies) == 0, "a mirror has the rows")
		equal(p, "id")
		require.Len(t, lines(p), 10, "the update, and the table again")

		p.Exec("ALTER TABLE t ALTER n TYPE text")
		p.Sync()
		equal(p, "id")
		location := p.Status().Table("t").ChangelogLocation
		old := p.Read(location, rig.Scan{Columns: []string{"_tarn_was_n_11"}, Filter: "_tarn_op = 'update'"})
		require.Equal(t, []string{"1", "2", "3", "4", "5", "6"}, old.Lines(), "a retyped column keeps its history")

		p.Exec("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (5)")
		p.Sync()
		equal(p, "id")
		require.Equal(t, "copy 1", lines(p)[1], "a table of the same name goes on in the same columns")
	})
}

func TestBackfillKeepsTheChangesBeforeItsSnapshot(t *testing.T) {
	inEachMode(t, func(t *testing.T, p *rig.Pipeline, mode string) {
		p.Exec(documents + "INSERT INTO t VALUES (1, 0, big('a'))")
		p.Sync("--mode", mode)
		p.Exec("UPDATE t SET n = 1")
		// The snapshot waits for this transaction, so the table's next changes are staged, and outlive a crash.
		open := p.Connect("postgres")
		require.NoError(t, open.PgConn().Exec(t.Context(), "BEGIN; SELECT pg_current_xact_id()").Close())
		backfill := p.Start("backfill", "t", "--commit-interval", "50ms")
		backfill.Eventually("the table leaves the cut", func() bool { return !p.Latest().Live("t") })
		p.Exec("UPDATE t SET n = 2")
		backfill.CatchUp()
		backfill.Kill()
		p.Exec("UPDATE t SET n = 3")
		require.NoError(t, open.PgConn().Exec(t.Context(), "COMMIT").Close())
		p.OK("backfill", "t")
		body := map[string]string{"both": "a", "changelog": "?"}[mode]
		require.Equal(t, []string{
			"truncate", "copy 1|0|a", "update 1|1|" + body, "update 1|2|" + body, "update 1|3|" + body, "truncate", "copy 1|3|a",
		}, lines(p))
		equal(p, "id")
	})
}

func TestBackfillMendsAMirrorThatCannotGiveUnchangedValues(t *testing.T) {
	p := suite.New(t)
	p.Exec(documents + "INSERT INTO t VALUES (1, 0, big('a'))")
	p.Sync("--mode", "both")
	removeFiles(t, p.Lake+"/public/t/data")
	p.Exec("UPDATE t SET n = 1")
	p.OK("backfill", "t")
	require.Equal(t, []string{"truncate", "copy 1|1|a"}, lines(p)[len(lines(p))-2:])
	equal(p, "id")
}

func TestPartitionsComeAndGo(t *testing.T) {
	inEachMode(t, func(t *testing.T, p *rig.Pipeline, mode string) {
		p.Exec(`CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
			CREATE TABLE a PARTITION OF t FOR VALUES IN (1, 11); CREATE TABLE b PARTITION OF t FOR VALUES IN (2, 12);
			INSERT INTO t VALUES (1), (2)`)
		p.Sync("--mode", mode)
		for _, step := range []struct {
			sql           string
			want          []string
			withoutMirror bool
		}{
			{"INSERT INTO t VALUES (12), (11)", []string{"insert 12", "insert 11"}, true},
			{"CREATE TABLE c AS SELECT 3 id; ALTER TABLE c ALTER id SET NOT NULL; " +
				"ALTER TABLE t ATTACH PARTITION c FOR VALUES IN (3)", []string{"copy 3"}, true},
			{"TRUNCATE a; INSERT INTO t VALUES (1)", []string{"delete 1", "delete 11", "insert 1"}, false},
			{"DROP TABLE c", []string{"delete 3"}, false},
			{"TRUNCATE t; INSERT INTO t VALUES (2)", []string{"truncate", "insert 2"}, true},
		} {
			before := len(lines(p))
			p.Exec(step.sql)
			p.Sync()
			if equal(p, "id"); mode == "both" || step.withoutMirror {
				require.Equal(t, step.want, lines(p)[before:], step.sql)
			}
		}
	})
}

func TestRowsOfPartitionsThatShareAKeyAreToldApart(t *testing.T) {
	p := suite.New(t)
	p.Exec(`CREATE TABLE t (id int NOT NULL, zone text) PARTITION BY LIST (zone);
		CREATE TABLE n PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN ('n');
		CREATE TABLE s PARTITION OF t (PRIMARY KEY (id)) FOR VALUES IN ('s');
		INSERT INTO t VALUES (1, 'n'), (1, 's')`)
	p.Sync("--mode", "both")
	p.Exec("DELETE FROM s; TRUNCATE n")
	p.Sync()
	p.Exec("INSERT INTO t VALUES (2, 's')")
	p.OK("backfill", "t")
	const oid = "SELECT $1::text::regclass::oid::text"
	n, s := rig.Value[string](p, oid, "n"), rig.Value[string](p, oid, "s")
	scan := rig.Scan{Columns: []string{"_tarn_op", "id", "_tarn_partition"}}
	rows := p.Read(p.Status().Table("t").ChangelogLocation, scan)
	require.Equal(t, []string{
		"copy|1|" + n, "copy|1|" + s, "copy|2|" + s, "delete|1|" + n, "delete|1|" + s, "insert|2|" + s,
		"truncate|NULL|NULL", "truncate|NULL|NULL",
	}, rows.Lines())
	require.Contains(t, p.OK("changes", "t", "--format", "arrow").Stdout, `["id","_tarn_partition"]`)
}

func TestModeChangesInEveryDirection(t *testing.T) {
	p := suite.New(t)
	p.Exec(documents + "INSERT INTO t VALUES (1, 0, big('a'))")
	p.Sync()
	last := "mirror"
	for _, mode := range []string{"both", "changelog", "both", "mirror", "changelog", "mirror", "both"} {
		p.Exec("UPDATE t SET n = n + 1")
		copies := p.CopiesDuring(func() { p.Sync("--mode", mode) })
		fromSource := last == "changelog" || last == "mirror" && mode == "changelog"
		require.Equal(t, fromSource, len(copies) > 0, "%s to %s", last, mode)
		p.Exec("UPDATE t SET n = n + 1")
		p.Sync()
		status := p.Status().Table("t")
		require.Equal(t, mode != "changelog", status.MetadataLocation != "")
		if last = mode; mode == "mirror" {
			require.Empty(t, status.ChangelogLocation)
			p.Equal()
		} else {
			equal(p, "id")
		}
	}
	p.OK("verify")
}

func TestEachTableHasItsOwnMode(t *testing.T) {
	p := suite.New(t)
	p.Exec("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
	p.Configure("[[table]]\nname = 'public.t'\nmode = 'changelog'")
	p.Sync()
	status := p.Status()
	require.Empty(t, status.Table("t").MetadataLocation+status.Table("u").ChangelogLocation)
	equal(p, "id")
	require.NotContains(t, p.OK("verify").Stdout, "public.t")
	require.Contains(t, p.Exits(2, "changes", "u").Stderr, "--mode both")
	require.Contains(t, p.Exits(2, "sync", "--mode", "log").Stderr, "is not a mode")

	configured := p.Env
	p.Env = append(slices.Clip(p.Env), "TARN_CONFIG=")
	p.Exec("INSERT INTO t VALUES (1)")
	p.Sync()
	require.Equal(t, []string{"truncate", "insert 1"}, lines(p), "a run without the file keeps its entries")
	p.Env = configured

	p.Exec("CREATE TABLE t__changes (id int PRIMARY KEY)")
	require.Contains(t, p.Exits(3, "sync", "--once").Stderr, "would both be public.t__changes")
}
