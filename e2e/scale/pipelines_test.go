package scale_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/internal/daemon"
	"tarn/internal/pgtest"
	"tarn/internal/rig"
)

// beside returns another pipeline of the same database and lake, for these tables.
func beside(p *rig.Pipeline, name string, tables ...string) *rig.Pipeline {
	other := *p
	other.Slot += "_" + name
	other.Env = append([]string{"TARN_TABLES=" + strings.Join(tables, ",")}, p.Env...)
	return &other
}

func TestPipelinesShareALakeButNoTable(t *testing.T) {
	t.Parallel()
	p := suite.New(t)
	p.Exec(keyed("orders", 100) + keyed("users", 100))
	orders, users := beside(p, "orders", "orders"), beside(p, "users", "users")
	followingOrders, followingUsers := orders.Follow(), users.Follow()
	followingOrders.CatchUp("orders")
	followingUsers.CatchUp("users")
	p.Exec("UPDATE orders SET v = 'changed' WHERE id < 50; DELETE FROM users WHERE id < 50")
	followingOrders.CatchUp("orders")
	followingUsers.CatchUp("users")
	orders.Equal("orders")
	users.Equal("users")
	require.Equal(t, []string{orders.Slot + " orders", users.Slot + " users"},
		rig.Values[string](p, "SELECT pubname || ' ' || tablename FROM pg_publication_tables ORDER BY 1"))

	taken := "public.orders in the lake belongs to the pipeline of slot " + orders.Slot
	require.Contains(t, beside(p, "third", "orders").Exits(3, "sync", "--once").Stderr, taken)
	followingUsers.Stop()
	require.Contains(t, users.Exits(3, "sync", "--once", "--tables=users,orders").Stderr, taken)

	p.Exec("INSERT INTO orders VALUES (0, 'new'); INSERT INTO users VALUES (0, 'new')")
	followingOrders.CatchUp("orders")
	users.Sync()
	orders.Equal("orders")
	users.Equal("users")
}

// BenchmarkWALSenders measures the server's CPU for one backlog of four tables, split among 1, 2 and 4 pipelines.
// The pipelines of one split run in turn, so that they do not compete for cores.
func BenchmarkWALSenders(b *testing.B) {
	const tables, rowsEach, rowsToACommit = 4, 250_000, 100
	p := suite.NewOn(b, pgtest.New(b, "autovacuum=off", "max_wal_size=8GB", "checkpoint_timeout=1h"))
	orders, err := os.ReadFile("../../bench/shapes/orders.sql")
	require.NoError(b, err)
	p.Exec(string(orders))
	var names []string
	for i := range tables {
		names = append(names, fmt.Sprint("orders", i))
		p.Exec("CREATE TABLE " + names[i] + " (LIKE orders INCLUDING ALL)")
	}
	splits := map[int][]*rig.Pipeline{}
	for _, count := range []int{1, 2, 4} {
		for i := range count {
			part := beside(p, fmt.Sprint(i, "of", count), names[i*tables/count:(i+1)*tables/count]...)
			part.Lake += fmt.Sprint(count)
			part.Sync()
			splits[count] = append(splits[count], part)
		}
	}
	spent, backlogs := map[int]time.Duration{}, 0
	for ; b.Loop(); backlogs++ {
		p.Exec(fmt.Sprintf(`DO $$ BEGIN FOR low IN %d..%d BY %[3]d LOOP FOR n IN 0..%d LOOP
			EXECUTE format('INSERT INTO orders%%s SELECT * FROM order_rows($1, $1 + %[3]d - 1)', n) USING low; COMMIT;
			END LOOP; END LOOP; END $$`, backlogs*rowsEach+1, (backlogs+1)*rowsEach, rowsToACommit, tables-1))
		p.Sudo("CHECKPOINT")
		for count, parts := range splits {
			_, before := daemon.CPUTimes(p.Cluster.Pid())
			for _, part := range parts {
				part.Sync()
				part.AwaitRelease()
			}
			_, after := daemon.CPUTimes(p.Cluster.Pid())
			spent[count] += after - before
		}
	}
	b.ReportMetric(0, "ns/op")
	for count, cpu := range spent {
		b.ReportMetric(cpu.Seconds()/float64(backlogs), fmt.Sprintf("cpu-s/%d-pipelines", count))
	}
}
