package source

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// The stream has 32 bits of each id. A slot keeps its ids within half the circle of the server's own, and their
// outcomes from being forgotten.
const rolledBackQuery = `
	SELECT xid FROM unnest($1::bigint[]) xid, (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint near) now
	WHERE pg_xact_status((near + (xid - near)::bit(32)::int)::text::xid8) = 'aborted'`

// RolledBack returns those of the subtransactions of a transaction that were rolled back. Each was marked so before the
// transaction wrote its commit.
func (c *Conn) RolledBack(ctx context.Context, xids []uint32) ([]uint32, error) {
	rows, _ := c.Query(ctx, rolledBackQuery, xids)
	found, err := pgx.CollectRows(rows, pgx.RowTo[uint32])
	if err != nil {
		return nil, fmt.Errorf("ask which savepoints were rolled back: %w", Classify(err))
	}
	return found, nil
}
