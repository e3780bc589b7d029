// Package changelog_test checks the change log from outside: it has every change once, and replays to the table.
package changelog_test

import (
	"os"
	"regexp"
	"testing"

	"tarn/internal/rig"
)

var suite rig.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// documents has a column that is always toasted, and starts with the letter that big was given.
const documents = `
	CREATE FUNCTION big(letter text) RETURNS text RETURN repeat(letter, 3000);
	CREATE TABLE t (id int PRIMARY KEY, n int, body text);
	ALTER TABLE t ALTER body SET STORAGE EXTERNAL;`

// lines gives the log of t, with big's values cut to their letter.
func lines(p *rig.Pipeline) []string {
	long, all := regexp.MustCompile(`(\w)\w{100,}`), p.Log("t").Lines()
	for i := range all {
		all[i] = long.ReplaceAllString(all[i], "$1")
	}
	return all
}

func inEachMode(t *testing.T, test func(t *testing.T, p *rig.Pipeline, mode string)) {
	for _, mode := range []string{"both", "changelog"} {
		t.Run(mode, func(t *testing.T) { test(t, suite.New(t), mode) })
	}
}

// equal checks the log of t, and its mirror if it has one.
func equal(p *rig.Pipeline, key ...string) {
	if p.LogEqual("t", key...); p.Latest().Table("t").MetadataLocation != "" {
		p.Equal("t")
	}
}
