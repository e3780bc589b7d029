package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tarn/internal/daemon"
	"tarn/internal/pgtest"
	"tarn/internal/s3test"
	"tarn/pipeline/doctor"
)

// finds requires an exit code, and a match for each pattern among lines of "severity check: cause: fix".
func (u *user) finds(code int, patterns ...string) (findings []string) {
	u.t.Helper()
	stdout, _ := u.exits(code, "doctor", "--json")
	var diagnosis doctor.Diagnosis
	require.NoError(u.t, json.Unmarshal([]byte(stdout), &diagnosis))
	for _, f := range diagnosis.Findings {
		findings = append(findings, fmt.Sprintf("%s %s: %s: %s", f.Severity, f.Check, f.Cause, f.Fix))
	}
	for _, pattern := range patterns {
		assert.True(u.t, slices.ContainsFunc(findings, regexp.MustCompile("(?s)^"+pattern).MatchString),
			"no %s in\n%s", pattern, strings.Join(findings, "\n"))
	}
	return findings
}

func TestDoctorOnAServerThatIsSetUp(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t, "max_slot_wal_keep_size=64MB", "logical_decoding_work_mem=64kB")

	t.Run("finds nothing wrong and leaves nothing", func(t *testing.T) {
		u := newUser(t, cluster)
		u.Exec(orders)
		stdout, _ := u.exits(0, "doctor")
		assert.Contains(t, stdout, "0 errors, 0 warnings")
		assert.Zero(t, u.count("pg_replication_slots")+u.count("pg_publication"))
		left, err := os.ReadDir(filepath.Dir(u.lake))
		require.NoError(t, err)
		assert.Empty(t, left)

		u.exits(0, "sync", "--once")
		u.finds(0, "info idle slots: slot "+u.Name)
		u.with("TARN_PUBLICATION=next").finds(0, "warning publication: .*left behind")
		u.with("TARN_SLOT=other").finds(3, "error tables: public.orders in the lake belongs to the pipeline")
		u.with("TARN_TABLES=ordres").finds(3, "error catalog: .*matches no table", "info decoding memory")
		u.invalidateSlots()
		u.finds(3, "error slot: .*wal_removed.*tarn reset")
		u.with("TARN_ON_SLOT_LOSS=recopy").finds(0, "warning slot: .*wal_removed")
		u.with("TARN_SLOT=other").finds(3, "warning idle slots: .*is invalidated")
	})

	t.Run("its script lets a role that owns nothing sync", func(t *testing.T) {
		u := newUser(t, cluster)
		u.admin("CREATE ROLE reader LOGIN REPLICATION")
		u.Exec(orders + "CREATE SCHEMA hidden; CREATE TABLE hidden.a (n int);" +
			"CREATE TABLE hidden.\"b\nDROP TABLE orders; --\" (n int)")
		reader := u.with("TARN_SOURCE=" + cluster.URL(u.Name, "reader"))
		reader.finds(3, "error tables: hidden.a has no replica identity", "error tables: .*GRANT USAGE ON SCHEMA hidden",
			"error tables: .*GRANT SELECT ON .*orders", "error server: .*may not create a publication")
		script, _ := reader.exits(3, "doctor", "--sql")
		u.Exec(script)
		reader.finds(0)
		reader.exits(0, "sync", "--once")
		assert.Len(t, reader.status().Tables, 3)
		u.Exec("UPDATE hidden.a SET n = 1; UPDATE orders SET note = ''")
	})

	t.Run("slots that are not tarn's", func(t *testing.T) {
		u, other := newUser(t, cluster), newUser(t, cluster)
		u.admin("SELECT pg_create_logical_replication_slot('text', 'test_decoding')")
		other.admin("SELECT pg_create_logical_replication_slot('elsewhere', 'pgoutput')")
		u.with("TARN_SLOT=text").finds(3, "error slot: .*uses the plugin test_decoding")
		u.with("TARN_SLOT=elsewhere").finds(3, "error slot: .*belongs to database "+other.Name)
		u.finds(0, `warning idle slots: slot text .* of WAL, and its catalog_xmin is \d+ .*pg_drop_replication_slot`,
			`info decoding memory: decoders \(3, with tarn's\) can take 192 KiB`)
		u.with("TARN_DECODING_WORK_MEM=2GB").finds(0, "warning decoding memory: .*2.0 GiB")
		script, _ := u.exits(0, "doctor", "--sql")
		assert.NotRegexp(t, `(?m)^[^-\n]`, script, "dropping a slot is only ever a comment")
	})

	t.Run("spill", func(t *testing.T) {
		u := newUser(t, cluster)
		u.admin("SELECT pg_create_logical_replication_slot('text', 'test_decoding')")
		u.Exec(orders + "BEGIN; INSERT INTO orders SELECT generate_series(101, 20000)")
		u.admin("CREATE TABLE flush (id int PRIMARY KEY)", "ALTER TABLE flush OWNER TO app")
		// A decoder keeps its files while the transaction is open.
		reader := exec.Command(cluster.Bin("pg_recvlogical"), "-d", u.URL, "-S", "text", "--start", "-n", "-f", os.DevNull)
		require.NoError(t, reader.Start())
		defer func() { _, _ = reader.Process.Kill(), reader.Wait() }()
		u.eventually(func() bool { return u.count("pg_stat_replication_slots WHERE spill_bytes > 0") > 0 }, "it spills")
		u.finds(0, "warning spill: slot text has spilled", "info spill: role app may not list")
		u.with("TARN_SOURCE="+cluster.URL(u.Name, "postgres")).finds(0, `warning spill: pg_replslot/text holds .* \(1\)`)
	})

	t.Run("a lake that cannot be written, and a login that is refused", func(t *testing.T) {
		u := newUser(t, cluster)
		require.NoError(t, os.WriteFile(u.lake, nil, 0o600))
		u.finds(3, "error lake: ", "info decoding memory")
		u.with("TARN_SOURCE="+cluster.URL(u.Name, "nobody")).finds(3, "error lake: ", "error connection: .*refused the login")
	})

	t.Run("S3", func(t *testing.T) {
		server := s3test.New(t)
		bucket, err := server.Bucket()
		require.NoError(t, err)
		u := newUser(t, cluster).with(server.Env()...).with("TARN_LAKE=s3://" + bucket + "/lake")
		u.finds(0)
		left, err := server.Client().ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &bucket})
		require.NoError(t, err)
		assert.Empty(t, left.Contents)

		faulty := func(answer func(http.ResponseWriter, *http.Request) bool) *user {
			endpoint, _ := url.Parse(server.Endpoint())
			forward := httputil.NewSingleHostReverseProxy(endpoint)
			proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method != http.MethodPut || !answer(w, r) {
					forward.ServeHTTP(w, r)
				}
			}))
			t.Cleanup(proxy.Close)
			return u.with("AWS_ENDPOINT_URL="+proxy.URL, "AWS_ENDPOINT_URL_S3="+proxy.URL)
		}
		faulty(func(http.ResponseWriter, *http.Request) bool { return true }).
			finds(3, "error lake: .*ignores conditional writes")
		faulty(func(w http.ResponseWriter, _ *http.Request) bool {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return true
		}).finds(3, "error lake: .*AccessDenied")
	})

	t.Run("a pooler", func(t *testing.T) {
		u := newUser(t, cluster)
		u.with("TARN_SOURCE="+startPooler(t, u.Conn.Config())).finds(3, "error connection: a connection pooler")
	})
}

func startPooler(t *testing.T, target *pgx.ConnConfig) (poolerURL string) {
	program, err := exec.LookPath(cmp.Or(os.Getenv("TARN_TOOLS"), "/var/tmp/tarn-tools") + "/pgbouncer/bin/pgbouncer")
	if err != nil {
		t.Skip("needs `scripts/tools.sh pgbouncer`")
	}
	folder := t.TempDir()
	require.NoError(t, daemon.OnFreePorts(1, func(ports []int) error {
		ini := fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%d user=app\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"+
			"listen_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n", target.Port, ports[0])
		if os.Geteuid() == 0 {
			ini += "user = nobody\n"
		}
		require.NoError(t, os.WriteFile(filepath.Join(folder, "ini"), []byte(ini), 0o600))
		poolerURL = fmt.Sprintf("postgres://app@%s/%s?sslmode=disable", daemon.Address(ports[0]), target.Database)
		pooler, err := daemon.Start(exec.Command(program, filepath.Join(folder, "ini")), filepath.Join(folder, "log"),
			syscall.SIGTERM, func(ctx context.Context) error {
				conn, err := pgx.Connect(ctx, poolerURL)
				if err != nil {
					return err
				}
				return conn.Close(ctx)
			})
		if err == nil {
			t.Cleanup(func() { require.NoError(t, pooler.Stop(syscall.SIGQUIT)) })
		}
		return err
	}))
	return poolerURL
}

func TestDoctorCountsTheSlotAndSenderOfACopy(t *testing.T) {
	t.Parallel()
	u := newUser(t, pgtest.New(t, "max_replication_slots=1", "max_wal_senders=1"))
	u.finds(0, "warning capacity: .*max_replication_slots", "warning capacity: .*max_wal_senders")
	u.admin("SELECT pg_create_physical_replication_slot('standby', true)")
	u.finds(3, "error capacity: 1 of 1 replication slots", `warning idle slots: slot standby \(physical\)`)
}

func TestDoctorNamesEachVendorsFix(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t, "wal_level=replica")
	u := newUser(t, cluster)
	u.admin("ALTER ROLE app NOREPLICATION")
	u.finds(3, "error server: wal_level is replica.*ALTER SYSTEM SET wal_level",
		"error server: .*ALTER ROLE app REPLICATION",
		"warning server: max_slot_wal_keep_size is unlimited.*ALTER SYSTEM")
	for role, fixes := range map[string][2]string{
		"rds_replication":   {"rds.logical_replication to 1", "GRANT rds_replication TO app"},
		"cloudsqlsuperuser": {"cloudsql.logical_decoding to on", "ALTER ROLE app REPLICATION"},
		"azure_pg_admin":    {"server parameter wal_level to logical", "ALTER ROLE app REPLICATION"},
	} {
		u.admin("CREATE ROLE " + role)
		findings := u.finds(3, "error server: .*"+fixes[0], "error server: .*"+fixes[1])
		assert.NotContains(t, strings.Join(findings, "\n"), "ALTER SYSTEM", "a managed service does not allow it")
		u.admin("DROP ROLE " + role)
	}
	u.admin("CREATE ROLE rds_replication ROLE app")
	assert.NotContains(t, strings.Join(u.finds(3), "\n"), "may not replicate")
}
