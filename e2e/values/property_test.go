package values_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
)

var seed = flag.Uint64("seed", 1, "of the random tables and values")

// attempt runs a statement, unless its key is taken or too long for an index.
const attempt = `CREATE PROCEDURE attempt(statement text) LANGUAGE plpgsql AS $$
	BEGIN EXECUTE statement; EXCEPTION WHEN unique_violation OR program_limit_exceeded THEN END $$`

type randomColumn struct {
	pgType
	column string
	array  bool
	inKey  bool
}

func (c randomColumn) value(r *rand.Rand) string {
	text := func() string {
		if c.random == nil || r.IntN(2) == 0 {
			return pick(r, c.edges)
		}
		return c.random(r)
	}
	switch {
	case !c.inKey && r.IntN(8) == 0:
		return "NULL"
	case c.array:
		return pick(r, c.arrays(text(), text()))
	}
	return c.literal(text())
}

type randomTable struct {
	name    string
	columns []randomColumn
	scalar  bool // it has no arrays
}

// create makes a table of these types, of which keys make up its key.
func (t *randomTable) create(r *rand.Rand, keys, others []pgType) string {
	for i, pg := range append(keys, others...) {
		t.columns = append(t.columns, randomColumn{pg, fmt.Sprint("c", i), r.IntN(4) == 0 && !t.scalar, i < len(keys)})
	}
	r.Shuffle(len(t.columns), func(i, j int) { t.columns[i], t.columns[j] = t.columns[j], t.columns[i] })
	var columns, key []string
	for _, c := range t.columns {
		definition := c.column + " " + c.name
		if c.array {
			definition += "[]"
		}
		if c.inKey {
			definition, key = definition+" NOT NULL", append(key, c.column)
		}
		columns = append(columns, definition)
	}
	const full = "ALTER TABLE %[1]s REPLICA IDENTITY FULL;%.0[2]s"
	identity := full
	if key != nil {
		const primary = "ALTER TABLE %[1]s ADD PRIMARY KEY (%[2]s);"
		identity = pick(r, []string{primary, primary, primary, primary + full,
			"CREATE UNIQUE INDEX %[1]s_key ON %[1]s (%[2]s); ALTER TABLE %[1]s REPLICA IDENTITY USING INDEX %[1]s_key;"})
	}
	// A low target moves even short values out of line, where an update leaves them unchanged.
	return fmt.Sprintf("CREATE TABLE %s (%s) WITH (toast_tuple_target = 128);", t.name, strings.Join(columns, ", ")) +
		fmt.Sprintf(identity, t.name, strings.Join(key, ", "))
}

func (t *randomTable) insert(r *rand.Rand) string {
	values := make([]string, len(t.columns))
	for i, c := range t.columns {
		values[i] = c.value(r)
	}
	return fmt.Sprintf("INSERT INTO %s VALUES (%s)", t.name, strings.Join(values, ", "))
}

func (t *randomTable) change(r *rand.Rand) string {
	oneRow := fmt.Sprintf(` WHERE ctid = (SELECT ctid FROM %[1]s
		OFFSET %[2]d %% (SELECT count(*) + 1 FROM %[1]s) LIMIT 1)`, t.name, r.IntN(1000))
	switch choice, c := r.IntN(20), pick(r, t.columns); {
	case choice < 5:
		return t.insert(r)
	case choice < 7:
		return fmt.Sprintf("INSERT INTO %[1]s SELECT * FROM %[1]s", t.name) + oneRow
	case choice < 11:
		return "DELETE FROM " + t.name + oneRow
	case choice < 12:
		return fmt.Sprintf("UPDATE %s SET %s = %[2]s", t.name, c.column)
	default:
		return fmt.Sprintf("UPDATE %s SET %s = %s", t.name, c.column, c.value(r)) + oneRow
	}
}

// sortable returns the types that can be in a key, alone and in an array.
func sortable(t *testing.T, p *rig.Pipeline, types []pgType) (keys []pgType) {
	for _, pg := range types {
		_, err := p.Conn.Exec(t.Context(), "SELECT NULL::"+pg.name+" ORDER BY 1")
		if err == nil {
			keys = append(keys, pg)
		}
	}
	require.Greater(t, len(keys), len(types)/2)
	return keys
}

func randomScript(r *rand.Rand, tables []*randomTable, statement func(*randomTable, *rand.Rand) string) string {
	var sql strings.Builder
	for range 25 * len(tables) {
		sql.WriteString("BEGIN; CALL attempt(" + quote(statement(pick(r, tables), r)) + ");")
		if r.IntN(10) == 0 {
			sql.WriteString("COMMIT;")
		}
	}
	return sql.String() + "COMMIT"
}

func TestRandomTablesSurviveTheRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(*seed, 0))
	p := suite.New(t)
	types := typesOn(p)
	p.Exec(attempt)

	// Every type that can be is in some key, and every type is outside some key.
	keys := sortable(t, p, types)
	r.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	r.Shuffle(len(types), func(i, j int) { types[i], types[j] = types[j], types[i] })
	var tables []*randomTable
	for left := types; len(keys)+len(left) > 0; {
		key, others := min(r.IntN(4), len(keys)), min(r.IntN(5), len(left))
		table := &randomTable{name: fmt.Sprint("t", len(tables))}
		p.Exec(table.create(r, slices.Clone(keys[:key]), append(slices.Clone(left[:others]), pick(r, types))))
		tables, keys, left = append(tables, table), keys[key:], left[others:]
	}

	p.Exec(randomScript(r, tables, (*randomTable).insert))
	p.Sync()
	p.Equal()
	stream(p, randomScript(r, tables, (*randomTable).change))
	p.LoseCache()
	stream(p, randomScript(r, tables, (*randomTable).change), "--decoding-work-mem=64kB")
	p.Equal()
	p.OK("verify")
}

// Some keys are equal to PostgreSQL and print differently, and some differ but have one stand-in.
func TestKeysThatLookAlikeAreToldApart(t *testing.T) {
	p := suite.New(t)
	p.Sudo(userTypes)
	var changes []string
	for i, key := range []struct{ name, rows, from, to string }{
		{"numeric", "1.0 | 2", "1.0", "1.00"},
		{"float8", "0 | NaN", "0", "-0"},
		{"citext", "a | b", "a", "A"},
		{"interval", "1 day | 1 hour", "1 day", "24 hours"},
		{"bpchar", "a | b", "a", "a "},
		{"date", "infinity | 9999-12-31 | 0001-01-01", "infinity", "-infinity"},
		{"time", "24:00 | 23:59:59.999999", "24:00", "00:00"},
		{"numeric(4,1)", "NaN | 0", "NaN", "1"},
		{"int4[]", "{1,2} | {{1,2}} | {{1},{2}} | [0:1]={1,2}", "{{1,2}}", "[2:3]={1,2}"},
		{"text[]", `{} | {""} | {NULL} | {"NULL"} | {a,b} | {ab,""}`, "{NULL}", `{"",""}`},
	} {
		p.Exec(fmt.Sprintf(`CREATE TABLE t%d (k %s PRIMARY KEY, v serial);
			INSERT INTO t%[1]d SELECT unnest(string_to_array(%[3]s, ' | '))::%[2]s`, i, key.name, quote(key.rows)))
		changes = append(changes, fmt.Sprintf("UPDATE t%d SET k = %s WHERE k = %s", i, quote(key.to), quote(key.from)),
			fmt.Sprintf("UPDATE t%d SET v = -v WHERE k = %s", i, quote(key.to)))
	}
	p.Sync()
	stream(p, strings.Join(changes, ";"))
	p.Equal()
}
