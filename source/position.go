package source

import (
	"context"
	"fmt"

	"tarn/wal"
)

const insertLSN = "CASE WHEN pg_is_in_recovery() THEN 0 ELSE pg_current_wal_insert_lsn() - '0/0' END"

// Position returns a point in the log that lies past every commit so far, and that the stream will soon reach.
func (c *Conn) Position(ctx context.Context) (wal.LSN, error) {
	var flushed, inserted wal.LSN
	var pageSize, segmentSize int64
	err := c.QueryRow(ctx, `
		SELECT (`+serverLSN+`) - '0/0', `+insertLSN+`,
		       current_setting('wal_block_size')::bigint, pg_size_bytes(current_setting('wal_segment_size'))`,
	).Scan(&flushed, &inserted, &pageSize, &segmentSize)
	if err != nil {
		return 0, fmt.Errorf("read the server's position: %w", err)
	}
	end := lastRecordEnd(inserted, wal.LSN(pageSize), wal.LSN(segmentSize))
	if end <= flushed {
		return flushed, nil
	}
	// An asynchronous commit may lie in the unflushed tail, which the server sends only once it is on disk. It can
	// leave the tail there for 15 s, unless a commit comes after it.
	_, err = c.Exec(ctx, "SELECT pg_logical_emit_message(true, 'tarn', '')")
	if err != nil && !hasCode(err, codeInsufficientPrivilege) {
		return 0, fmt.Errorf("flush the server's log: %w", err)
	}
	return end, nil
}

// Reachable turns any position into one with the same commits before it that a stream can stop at. It need not know
// the server's sizes: no commit record is as short as a page's header, and a page starts at every MiB.
func Reachable(position wal.LSN) wal.LSN { return lastRecordEnd(position, 8<<10, 1<<20) }

// lastRecordEnd steps back over the header of an empty page: the insert position points past it, where no record ends.
func lastRecordEnd(inserted, pageSize, segmentSize wal.LSN) wal.LSN {
	const pageHeader, segmentHeader = 24, 40
	switch {
	case inserted%segmentSize == segmentHeader:
		return inserted - segmentHeader
	case inserted%pageSize == pageHeader:
		return inserted - pageHeader
	}
	return inserted
}
