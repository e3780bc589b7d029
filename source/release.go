package source

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

// release is a version of PostgreSQL.
type release struct{ major, minor int }

func (r release) String() string { return fmt.Sprintf("%d.%d", r.major, r.minor) }

// releaseOf reads such as "17.5 (Debian 17.5-1)". One without a minor number, such as "19beta1", gets zero.
func releaseOf(conn *pgconn.PgConn) (r release) {
	_, _ = fmt.Sscanf(conn.ParameterStatus("server_version"), "%d.%d", &r.major, &r.minor)
	return r
}

// lacks returns a problem if r is older than the minor release that brought a fix to its major version.
func (r release) lacks(fixedIn map[int]int, flaw string) []Problem {
	fixed := release{r.major, fixedIn[r.major]}
	if r.minor >= fixed.minor {
		return nil
	}
	return []Problem{{
		Cause: fmt.Sprintf("PostgreSQL %s %s", r, flaw), Fix: fmt.Sprintf("update the server to %s or later", fixed),
	}}
}

// problems refuses a decoder that can keep an old view of the catalog for good. Nothing in the stream shows that.
func (r release) problems() []Problem {
	return r.lacks(map[int]int{14: 18, 15: 13, 16: 9, 17: 5},
		"can leave out every later change of a table that is published while a transaction writes to it")
}

func (r release) cautions() []Problem {
	return r.lacks(map[int]int{14: 20, 15: 15, 16: 11, 17: 7},
		"lets MERGE and ON CONFLICT change a published table that has no replica identity, which the stream cannot tell of")
}
