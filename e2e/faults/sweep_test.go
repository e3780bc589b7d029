package faults

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/fault"
	"tarn/internal/rig"
	"tarn/pipeline"
	"tarn/source"
	"tarn/store"
)

var suite rig.Suite

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // the tests mostly wait out backoffs; the command line still has the last word
	os.Exit(suite.Run(m))
}

const tables = `
	CREATE TABLE papers (id int PRIMARY KEY, views int, body text);
	ALTER TABLE papers ALTER body SET STORAGE EXTERNAL;
	INSERT INTO papers SELECT g, 0, repeat(md5(g::text), 80) FROM generate_series(1, 20) g;
	CREATE TABLE visits (paper int);
	ALTER TABLE visits REPLICA IDENTITY FULL`

// writes would show a change that is lost or applied twice, since visits has no key to hide it.
const writes = `
	UPDATE papers SET views = views + 1 WHERE id % 3 = 0;
	INSERT INTO visits VALUES (1), (1), (2);
	DELETE FROM visits WHERE ctid = (SELECT ctid FROM visits WHERE paper = 1 LIMIT 1)`

// work is something to interrupt. After it, and a clean run, the lake must equal the source.
type work struct {
	name    string
	prepare func(p *rig.Pipeline, n int64)
	run     func(context.Context, *pipeline.Pipeline) error
	// copies is set if it may read the source's rows.
	copies bool
}

func syncOnce(ctx context.Context, p *pipeline.Pipeline) error {
	_, err := p.SyncOnce(ctx)
	return err
}

func write(p *rig.Pipeline, _ int64) { p.Exec(writes) }

func startAfresh(p *rig.Pipeline, n int64) {
	p.AwaitRelease()
	p.Sudo(fmt.Sprintf("SELECT pg_drop_replication_slot('%s')", p.Slot))
	p.Lake = filepath.Join(p.Dir, fmt.Sprint("lake", n))
}

func migrate(p *rig.Pipeline, n int64) {
	p.Exec(writes)
	p.Exec(fmt.Sprintf("ALTER TABLE papers ADD c%d int DEFAULT 7", n))
}

func TestNothingIsLostWhicheverStoreCallFails(t *testing.T) {
	for _, w := range []work{
		{"first copy", startAfresh, syncOnce, true},
		{"round", write, syncOnce, false},
		{"schema change", migrate, syncOnce, false},
		{"backfill", write, func(ctx context.Context, p *pipeline.Pipeline) error {
			return p.Backfill(ctx, []string{"papers"})
		}, true},
		{"tag", write, func(ctx context.Context, p *pipeline.Pipeline) error {
			_, err := p.SyncAndTag(ctx, "cut")
			return err
		}, false},
		{"compaction", write, func(ctx context.Context, p *pipeline.Pipeline) error { return p.Compact(ctx, nil) }, false},
	} {
		for _, m := range []manner{refused, lost, died} {
			t.Run(w.name+", "+string(m), func(t *testing.T) {
				t.Parallel()
				sweep(t, w, m)
			})
		}
	}
}

func sweep(t *testing.T, w work, m manner) {
	p := suite.New(t)
	p.Exec(tables)
	require.NoError(t, syncOnce(t.Context(), open(t, p, nil, &journal{})))
	// The whole sweep takes some minutes, so by default each manner takes another third of the calls.
	n, step := map[manner]int64{refused: 1, lost: 2, died: 3}[m], int64(3)
	if os.Getenv("TARN_TEST_EVERY_CALL") != "" {
		n, step = 1, 1
	}
	for ; ; n += step {
		w.prepare(p, n)
		log, faulty := &journal{}, &faultyStore{manner: m, nth: n}
		err := w.run(t.Context(), open(t, p, faulty, log))
		if err != nil {
			require.Equal(t, fault.Transient, fault.ClassOf(err), "call %d: %v\n%s", n, err, log)
		}
		clean := open(t, p, nil, log)
		require.NoError(t, syncOnce(t.Context(), clean), "after call %d\n%s", n, log)
		report, errVerify := clean.Verify(t.Context(), nil)
		require.NoError(t, errVerify, "after call %d: %+v\n%s", n, report, log)
		if !w.copies {
			require.NotContains(t, log.String(), "needs a copy", "call %d", n)
		}
		if !faulty.struck() {
			require.NoError(t, err)
			break
		}
	}
	p.Equal()
}

// open keeps old files so briefly that expiry and collection are part of all work.
func open(t *testing.T, p *rig.Pipeline, faulty *faultyStore, log *journal) *pipeline.Pipeline {
	t.Helper()
	lake, err := store.Open(t.Context(), p.Lake)
	require.NoError(t, err)
	if faulty != nil {
		faulty.Store, lake = lake, faulty
	}
	opened, err := pipeline.NewWithStore(t.Context(), pipeline.Config{
		Source: source.Source{URL: p.Source}, Slot: p.Slot, CacheDir: p.CacheDir,
		Retain: time.Millisecond, Grace: time.Millisecond, Log: slog.New(slog.NewTextHandler(log, nil)),
	}, lake)
	require.NoError(t, err)
	return opened
}

type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}
