package main

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/internal/pgtest"
	"tarn/pipeline/cut"
	"tarn/pipeline/monitor"
)

func (u *user) awaitHealth(want monitor.Health) (status monitor.Status) {
	u.t.Helper()
	u.eventually(func() bool { status = u.status(); return status.Health == want }, "health "+string(want))
	return status
}

func TestStatus(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t, "max_slot_wal_keep_size=64MB", "autovacuum=off", "wal_sender_timeout=0")

	t.Run("before the first sync", func(t *testing.T) {
		u := newUser(t, cluster)
		stdout, _ := u.exits(0, "status", "--json")
		assert.Contains(t, stdout, `"tables": []`)
		assert.Contains(t, stdout, `"skipped": []`)
		assert.Equal(t, monitor.Stopped, u.status().Health)
		assert.NoDirExists(t, u.lake)
		u.exits(1, "status", "--max-lag=1h")
	})

	t.Run("of a stopped pipeline, with and without its source", func(t *testing.T) {
		u := newUser(t, cluster)
		u.Exec(orders + "CREATE VIEW recent AS TABLE orders")
		u.exits(0, "sync", "--once")
		u.Exec("UPDATE orders SET note = 'later'")
		status := u.status()
		assert.Equal(t, monitor.Stopped, status.Health)
		assert.Equal(t, int64(status.Source.LSN-status.LSN), *status.LagBytes)
		assert.Positive(t, *status.LagSeconds)
		assert.Positive(t, *status.Source.Slot.RoomBytes)
		assert.FileExists(t, strings.TrimPrefix(status.Tables[0].MetadataLocation, "file://"))
		assert.Equal(t, "recent", status.Skipped[0].Table)
		text, _ := u.exits(0, "status")
		assert.Regexp(t,
			`(?s)Status +stopped.*Lag .* of WAL.*left before invalidation.*public.orders +live.*recent +skipped`, text)

		u.exits(0, "status", "--max-lag=1h")
		u.exits(0, "status", "--max-lag=1GiB")
		u.exits(1, "status", "--max-lag=1ms")
		u.exits(1, "status", "--max-lag=100B")

		for source, note := range map[string]string{
			"": "no source was given", cluster.URL("absent", "app"): "does not exist",
		} {
			alone := u.with("TARN_SOURCE=" + source)
			status := alone.status()
			assert.Equal(t, monitor.Unknown, status.Health)
			assert.Contains(t, status.Notes[0], note)
			assert.Equal(t, cut.Live, status.Tables[0].State)
			alone.exits(1, "status", "--max-lag=1GiB")
		}
		assert.Contains(t, u.with("TARN_SLOT=other").status().Notes[0], "only of "+u.Name)
	})

	t.Run("a blocked table fails the check", func(t *testing.T) {
		u := newUser(t, cluster)
		u.Exec(orders)
		u.exits(0, "sync", "--once")
		u.Exec("CREATE TABLE scratch (n int)")
		u.exits(3, "sync", "--once")
		stdout, stderr := u.exits(3, "status", "--max-lag=1h")
		assert.Regexp(t, `DETAIL\npublic.scratch +blocked .*no replica identity`, stdout)
		assert.Contains(t, stderr, "public.scratch is blocked")
	})

	t.Run("a lost slot is explained", func(t *testing.T) {
		u := newUser(t, cluster)
		u.Exec(orders)
		u.exits(0, "sync", "--once")
		u.invalidateSlots()
		assert.Contains(t, u.status().Problem, "wal_removed: it held more WAL than max_slot_wal_keep_size")
		u.exits(3, "status", "--max-lag=1h")
		u.admin("SELECT pg_drop_replication_slot('" + u.Name + "')")
		assert.Contains(t, u.status().Problem, "is missing")
		u.admin("SELECT pg_create_logical_replication_slot('" + u.Name + "', 'pgoutput')")
		assert.Contains(t, u.status().Problem, "past the lake's")
	})

	t.Run("of a leader that is quiet, follows and freezes", func(t *testing.T) {
		u := newUser(t, cluster).with("TARN_COMMIT_INTERVAL=100ms")
		u.Exec(orders)
		sync := u.start("sync")
		status := u.awaitHealth(monitor.Quiet)
		assert.Zero(t, *status.LagSeconds)
		assert.Equal(t, "127.0.0.1", status.Source.Leader.Address)

		watch := u.start("status", "--watch")
		require.NoError(t, sync.Process.Signal(syscall.SIGSTOP))
		u.Exec("UPDATE orders SET note = 'later'")
		assert.Equal(t, monitor.Following, u.status().Health)
		u.awaitHealth(monitor.Stalled)
		require.NoError(t, sync.Process.Signal(syscall.SIGCONT))
		assert.NotEqual(t, monitor.Stalled, u.status().Health, "an old checkpoint alone is no stall")

		require.NoError(t, watch.Process.Signal(syscall.SIGINT))
		require.NoError(t, watch.Wait())
		assert.Greater(t, strings.Count(watch.log(), "Status "), 1)
	})
}

func (u *user) invalidateSlots() {
	u.eventually(func() bool {
		u.admin("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()", "CHECKPOINT")
		return u.count("pg_replication_slots WHERE wal_status <> 'lost'") == 0
	}, "the slots are invalidated")
}

func TestListenServesMetricsOfALeaderAndAFollower(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t)
	u := newUser(t, cluster)
	u.Exec(orders)
	serve := func() func(path, want string) {
		sync, address := u.start("sync", "--listen=127.0.0.1:0", "--commit-interval=100ms"), ""
		u.eventually(func() bool {
			address = regexp.MustCompile(`address=\S+`).FindString(sync.log())
			return address != ""
		}, "it listens")
		return func(path, want string) {
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				response, err := http.Get(strings.Replace(address, "address=", "http://", 1) + path)
				require.NoError(t, err)
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body)
				assert.Regexp(t, want, response.Status+" "+string(body))
			}, time.Minute, 50*time.Millisecond)
		}
	}
	leader := serve()
	leader("/metrics", `tarn_tables{slot="`+u.Name+`",state="live"} 1\n`)
	leader("/readyz", "200 OK leading")
	u.Exec("UPDATE orders SET note = 'later'; CREATE TABLE scratch (n int)")
	leader("/metrics",
		`(?s)tarn_changes_total\S+ 100\n.*tarn_slot_retained_bytes.*tarn_table_blocked\S+"public.scratch"} 1`)

	follower := serve()
	follower("/readyz", "200 OK waiting")
	follower("/metrics", `tarn_leader\S+ 0\n`)

	require.NoError(t, cluster.Crash())
	leader("/readyz", "503")
	leader("/healthz", "200 OK ok")
}
