package source

import (
	"context"
	"fmt"
)

// Is reports whether this is the database of that name in the cluster with that system identifier.
func (c *Conn) Is(ctx context.Context, systemID, database string) (same bool, err error) {
	// The function gives as signed what the replication protocol gives as unsigned.
	err = c.QueryRow(ctx, `
		SELECT ($1::text::numeric - system_identifier) % 18446744073709551616 = 0 AND current_database() = $2
		FROM pg_control_system()`, systemID, database).Scan(&same)
	if hasCode(err, codeInsufficientPrivilege) {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("identify the server: %w", err)
	}
	return same, nil
}
