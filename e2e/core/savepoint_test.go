package core_test

import "testing"

// The server sends no Stream Abort for a subtransaction of which it has streamed only what it read back from its own
// disk, if that was over 4,096 changes. It spills so whenever a stream starts in the middle of a large transaction.
func TestARollbackThatTheServerDoesNotAnnounceLeavesNoRows(t *testing.T) {
	p := suite.New(t)
	p.Exec("CREATE TABLE t (id int PRIMARY KEY, filler text)")
	p.Env = append(p.Env, "TARN_DECODING_WORK_MEM=64kB")
	p.Sync()
	p.Exec(`BEGIN; SAVEPOINT s; INSERT INTO t SELECT g, repeat('x', 200) FROM generate_series(1, 9000) g`)
	p.Sync()
	sync := p.Follow()
	p.Exec("INSERT INTO t VALUES (0)")
	p.Sudo("SELECT pg_logical_emit_message(true, 'flush', '')")
	sync.Spooled()
	// The server describes t only inside the savepoint, and does not do so again.
	p.Exec(`ROLLBACK TO s; INSERT INTO t VALUES (-1); SAVEPOINT kept; INSERT INTO t VALUES (-2); COMMIT`)
	sync.CatchUp("t")
	p.Equal()
}

func TestVerifyLeavesOutSuchARollbackToo(t *testing.T) {
	p := suite.New(t)
	p.Exec("CREATE TABLE t (id int PRIMARY KEY)")
	p.Env = append(p.Env, "TARN_DECODING_WORK_MEM=64kB")
	p.Sync()
	p.Exec("BEGIN; SAVEPOINT s; INSERT INTO t SELECT generate_series(1, 9000)")
	p.Sync()
	p.Exec("INSERT INTO t VALUES (0); ROLLBACK TO s; SAVEPOINT kept; INSERT INTO t SELECT generate_series(1, 900); COMMIT")
	p.OK("verify")
	p.Sync()
	p.Equal()
}
