// Package pipeline mirrors a PostgreSQL database into a lake. It is the entry point for Go programs.
//
// # Positions
//
// A position is a boundary between transactions: what stands at position P has exactly the transactions whose commit
// LSN is below P. The end of a commit, a slot's consistent point and a keepalive between transactions are all
// positions. The next commit can start exactly at P, so every test for "had already" is commit < P.
//
// # A round
//
//  1. Decode. Batches of committed changes go through the queue to each table's files, which nothing refers to yet.
//  2. Look. At a boundary, read the source's catalog. If it differs from a table's fingerprint, follow the change
//     and go on decoding until the stream has passed the position of that look. Then look again.
//  3. Publish. Commit each changed table at the round's position.
//  4. Checkpoint. Write the one file that names a version of every table.
//  5. Acknowledge. Only now may the server forget the log.
//
// Steps 3 to 5 run on the queue while the next round is decoded. A crash between 3 and 4 leaves tables ahead of the
// checkpoint. The stream starts again at the checkpoint, each table skips what is below its own position, and no
// round ends before the stream has passed them all.
//
//	checkpoint 100   orders 180   users 90 (unchanged since)
//	commit at 150:   orders skips it, users takes it
//	position 180:    the first at which a round may end
//
// # A copy
//
// A table is made of parts: itself, or its partitions. A part that must be copied has its changes staged in the lake
// from before its snapshot is taken, so the slot moves on while the copy runs. When the copy is done and the stream
// has passed its snapshot, the staged changes from there on are replayed, and the table is published again.
//
//	200  staging begins          waiting
//	230  the snapshot is taken   copying       rounds at 400, 600, ... stage its changes and acknowledge
//	900  the last block is read  catching up   staged changes from 230 on are replayed
//	950  the next round          live          the new files replace the old in one commit
//
// A table that cannot be mirrored is blocked, and one that was dropped or deselected is gone. Both keep their last
// exact state in the lake and leave the cut.
//
// # A change log
//
// A table may have a log beside its mirror, or in its place. The two take each change together, and are published
// together: changelog_commit.go tells how. A copy enters the log as told in changelog_restate.go.
//
// # Who owns what
//
// One goroutine, the loop, decodes and makes every decision. The queue's goroutine owns the parts' files and the
// Iceberg tables while it has tasks, so the loop drains it before it touches those. The watcher, copies and long
// replays run beside them and report by posting functions for the loop to run.
//
// # The files
//
// Read them in this order. Each name also begins those of the other files on its subject.
//
//	pipeline, config       a Pipeline and its settings
//	sync, backfill, reset  the commands that start a job or end a pipeline; inspect has those that only look
//	job                    what a call is to achieve: it waits for its turn, leads, and retries
//	leader                 the claim to a pipeline, a new epoch, and the watch on the source
//	session                the state of one connection's stream, which any fault may drop
//	round                  the loop, when a round ends, and its commit
//	table                  a table and its parts: loading them, and routing changes to them
//	follow                 changes of the source's catalog
//	copy                   reading a part, resuming that, and catching up
//	changelog              writing, restating and reading a change log
//	upkeep                 compaction, expiry and the removal of files
//	verify                 a session that commits nothing, compared with the source
//
// What needs none of a session's state is in the packages below this one, which never import it.
package pipeline
