//go:build airflow

// Package airflow_test runs the DAGs of deploy/airflow in a real Airflow.
package airflow_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/internal/blackbox"
	"tarn/internal/daemon"
	"tarn/internal/rig"
	"tarn/internal/tools"
)

var suite rig.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// wrapper stands on the PATH as tarn. It notes each worker's process id, and slows it down so that it can be killed.
const wrapper = `#!/bin/sh
if [ "$1" = worker ]; then
	echo $$ >"$AIRFLOW_HOME/pid$3"
	export TARN_COPY_RATE=16KiB
fi
exec "$REAL_TARN" "$@"
`

// airflow is an API server and a scheduler with the local executor, whose tasks work on one pipeline.
type airflow struct {
	*rig.Pipeline
	t             *testing.T
	program, home string
	env           []string
}

func start(t *testing.T, p *rig.Pipeline) *airflow {
	bin, err := tools.Airflow()
	require.NoError(t, err)
	dags, err := filepath.Abs("../../deploy/airflow")
	require.NoError(t, err)
	a := &airflow{Pipeline: p, t: t, program: filepath.Join(bin, "airflow"), home: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(a.home, "tarn"), []byte(wrapper), 0o700))
	a.env = append(p.Command(t.Context()).Env,
		"PATH="+a.home+":"+bin+":"+os.Getenv("PATH"), "REAL_TARN="+p.Binary, "PYTHONDONTWRITEBYTECODE=1",
		"AIRFLOW_HOME="+a.home, "AIRFLOW__CORE__DAGS_FOLDER="+dags, "AIRFLOW__CORE__LOAD_EXAMPLES=false",
		"AIRFLOW__CORE__EXECUTOR=LocalExecutor", "AIRFLOW__CORE__PARALLELISM=5", "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT=300",
		"AIRFLOW__METRICS__STATSD_ON=false", "AIRFLOW__METRICS__OTEL_ON=false", "AIRFLOW__TRACES__OTEL_ON=false",
		"AIRFLOW__API_AUTH__JWT_SECRET="+rand.Text()+rand.Text()+rand.Text(), "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT=120",
	)
	a.run("db", "migrate")
	a.run("dags", "reserialize")
	require.NoError(t, daemon.OnFreePorts(1, func(ports []int) error {
		address := daemon.Address(ports[0])
		a.env = append(a.env, "AIRFLOW__API__BASE_URL=http://"+address,
			"AIRFLOW__CORE__EXECUTION_API_SERVER_URL=http://"+address+"/execution/")
		return a.serve(func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			return conn.Close()
		}, "api-server", "--host=127.0.0.1", "--port="+strconv.Itoa(ports[0]), "--workers=1", "--apps=execution")
	}))
	// Its server of logs would listen on every address.
	require.NoError(t, a.serve(func(context.Context) error { return nil }, "scheduler", "--skip-serve-logs"))
	t.Cleanup(func() {
		if t.Failed() {
			for _, log := range a.logs("*/*/*") {
				t.Log(log)
			}
		}
	})
	return a
}

func (a *airflow) command(args ...string) *exec.Cmd {
	cmd := exec.Command(a.program, args...)
	cmd.Env, cmd.Dir = a.env, a.home
	return cmd
}

func (a *airflow) run(args ...string) {
	_, err := blackbox.Output(a.command(args...))
	require.NoError(a.t, err)
}

func (a *airflow) serve(ready func(context.Context) error, args ...string) error {
	log := filepath.Join(a.home, args[0]+".log")
	server, err := daemon.Start(a.command(args...), log, syscall.SIGTERM, ready)
	if err == nil {
		a.t.Cleanup(func() {
			require.NoError(a.t, server.Stop(syscall.SIGTERM))
			if text, _ := os.ReadFile(log); a.t.Failed() {
				a.t.Logf("%s:\n%s", args[0], text[max(len(text)-6000, 0):])
			}
		})
	}
	return err
}

// query reads Airflow's own database, which is far quicker than starting its command line.
func (a *airflow) query(sql string, args ...string) (values []string) {
	const script = `import json, sqlite3, sys
print(json.dumps([row[0] for row in sqlite3.connect("airflow.db", timeout=60).execute(sys.argv[1], sys.argv[2:])]))`
	cmd := exec.Command(filepath.Join(filepath.Dir(a.program), "python"), append([]string{"-c", script, sql}, args...)...)
	cmd.Dir = a.home
	output, err := blackbox.Output(cmd)
	require.NoError(a.t, err)
	require.NoError(a.t, json.Unmarshal(output, &values))
	return values
}

// await has more patience than the rig, since each of Airflow's processes takes seconds to start.
func (a *airflow) await(what string, done func() bool) {
	for deadline := time.Now().Add(3 * rig.Patience); !done(); time.Sleep(time.Second) {
		require.True(a.t, time.Now().Before(deadline), "waited in vain for this: %s", what)
	}
}

// tasks waits for the end of a DAG's newest run, and returns each task with its index, its state and its tries.
func (a *airflow) tasks(dag string) []string {
	const newest = "(SELECT run_id FROM dag_run WHERE dag_id = ?1 ORDER BY id DESC LIMIT 1)"
	a.await(dag+" ends", func() bool {
		return len(a.query("SELECT state FROM dag_run WHERE state IN ('success', 'failed') AND run_id = "+newest, dag)) > 0
	})
	return a.query(`SELECT task_id || ' ' || map_index || ' ' || coalesce(state, 'none') || ' ' || try_number
		FROM task_instance WHERE run_id = `+newest+` ORDER BY 1`, dag)
}

// logs returns those of the tasks whose "dag_id=…/run_id=…/task_id=…" matches a pattern.
func (a *airflow) logs(pattern string) (logs []string) {
	folders, err := filepath.Glob(filepath.Join(a.home, "logs", pattern))
	require.NoError(a.t, err)
	for _, folder := range folders {
		for _, path := range a.Files(folder) {
			text, err := os.ReadFile(path)
			require.NoError(a.t, err)
			logs = append(logs, path+"\n"+string(text))
		}
	}
	return logs
}

func (a *airflow) logged(pattern, text string) int {
	return strings.Count(strings.Join(a.logs(pattern), ""), text)
}

func TestTheDAGsRun(t *testing.T) {
	p := suite.New(t)
	p.Exec(`CREATE TABLE orders (id int PRIMARY KEY, v text);
		INSERT INTO orders SELECT i, repeat(md5(i::text), 7) FROM generate_series(1, 6000) i;
		CREATE TABLE "-it's $(odd)" (id int PRIMARY KEY)`)
	p.Env = append(p.Env, "TARN_TARGET_FILE_SIZE=16KiB")
	a := start(t, p)

	// An open transaction keeps the coordinator from its snapshot until all three workers are running beside it.
	writer := p.Connect("postgres")
	require.NoError(t, writer.PgConn().Exec(t.Context(), "BEGIN; SELECT pg_current_xact_id()").Close())
	a.run("dags", "unpause", "tarn_shared_copy")
	a.run("dags", "trigger", "tarn_shared_copy", "--run-id=first")
	const workers = "*/run_id=first/task_id=work"
	a.await("four tasks run at once", func() bool {
		return a.logged(workers, "waiting for a plan") == 3 &&
			a.logged("*/*/task_id=coordinate", "is waiting for an open") > 0
	})
	require.NoError(t, writer.PgConn().Exec(t.Context(), "COMMIT").Close())
	a.await("worker 1 has delivered", func() bool {
		p.Exec("UPDATE orders SET v = v || '.' WHERE id % 1000 = 0")
		return a.logged(workers+"/map_index=1", "msg=delivered") > 0
	})
	noted, err := os.ReadFile(filepath.Join(a.home, "pid--index=1"))
	require.NoError(t, err)
	var pid int
	_, err = fmt.Sscan(string(noted), &pid)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	require.Equal(t, []string{
		"coordinate -1 success 1", "indexes -1 success 1", "verify -1 success 1",
		"work 0 success 1", "work 1 success 2", "work 2 success 1",
	}, a.tasks("tarn_shared_copy"))
	require.Zero(t, a.logged("*/*/task_id=coordinate", "no worker has delivered"))

	a.run("dags", "trigger", "tarn_shared_copy", "--run-id=again",
		`--conf={"workers": 1, "tables": ["\"-it's $(odd)\""]}`)
	require.Equal(t, []string{
		"coordinate -1 success 1", "indexes -1 success 1", "verify -1 success 1", "work 0 success 1",
	}, a.tasks("tarn_shared_copy"))
	require.Equal(t, 1, a.logged("*/run_id=again/task_id=work", "msg=delivered"))

	p.Exec("DELETE FROM orders WHERE id > 5000")
	a.run("dags", "unpause", "tarn_sync")
	a.run("dags", "trigger", "tarn_sync")
	require.Equal(t, []string{"sync -1 success 1", "your_job -1 success 1"}, a.tasks("tarn_sync"))
	require.Positive(t, a.logged("*/*/task_id=your_job", "public.orders has 5000 rows"))
	p.OK("status", "--tag=airflow")
	p.Equal()
}
