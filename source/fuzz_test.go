package source

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"tarn/internal/fuzztest"
)

// FuzzPattern also requires that a name, as tarn prints it, is a pattern for just that name.
func FuzzPattern(f *testing.F) {
	f.Add("public", "orders")
	f.Add(`a"."b`, "*,?\n")
	f.Add(" select", `\E(é`)
	f.Fuzz(func(t *testing.T, schema, table string) {
		fuzztest.Bounded(t, len(schema)+len(table), func() {
			for _, text := range SplitPatterns(schema + "." + table) {
				_, _ = ParsePattern(text)
			}
		})
		both := schema + "." + table
		if schema == "" || table == "" || len(both) > 127 || !utf8.ValidString(both) || strings.ContainsRune(both, 0) {
			return // PostgreSQL has no such name, or tarn refuses it
		}
		name := Name{schema, table}
		require.Equal(t, []string{name.String()}, SplitPatterns(name.String()))
		pattern, err := ParsePattern(name.String())
		require.NoError(t, err)
		require.True(t, pattern.Matches(name))
		require.False(t, pattern.Matches(Name{schema, table + "x"}))
	})
}

// FuzzSetting covers the small languages of the configuration file, and that of synchronous_standby_names.
func FuzzSetting(f *testing.F) {
	for _, seed := range []string{"bucket(16, id)", "truncate(0,\n)", "id desc", "decimal(38, 2)", `ANY 2 ("a""", *)`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fuzztest.Bounded(t, len(text), func() {
			parseSort(text)
			Synchronous{text, "tarn"}.Problem()
			if term, err := parsePartition(text); err == nil {
				require.GreaterOrEqual(t, term.width, 0)
			}
			if decimal, err := parseDecimal(text); err == nil {
				require.True(t, 0 <= decimal.Scale && decimal.Scale <= decimal.Precision && decimal.Precision <= 38)
			}
		})
	})
}
