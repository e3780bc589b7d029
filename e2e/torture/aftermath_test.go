package torture

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/rig"
)

func TestUnsafeTableIsReleasedWhileTheLakeIsUnreachable(t *testing.T) {
	p := small(t)
	gate, env := newGate(t, p)
	p.Env = env
	p.Exec("CREATE TABLE safe (id int PRIMARY KEY)")
	p.Sync()
	gate.mischief.Store(&mischief{do: hangUp, every: 1})
	p.Exec("ALTER TABLE t DROP CONSTRAINT t_pkey")
	const update = "UPDATE t SET n = n + 1"
	_, err := p.Conn.Exec(t.Context(), update)
	require.ErrorContains(t, err, "replica identity")

	sync := p.Follow()
	sync.AwaitLog("released a table")
	p.Exec(update)
	require.Equal(t, []string{"safe"}, rig.Values[string](p, "SELECT tablename::text FROM pg_publication_tables"))
	p.Exec("ALTER TABLE t ADD PRIMARY KEY (id)")
	gate.mischief.Store(nil)
	mirrors(p, sync)
}

func TestScratchOfAKilledVerifyIsRemovedAndThatOfARunningOneStays(t *testing.T) {
	direct := small(t)
	direct.Sync()
	scratch := func() []string {
		found, err := filepath.Glob(filepath.Join(direct.CacheDir, direct.Slot, "verify-*"))
		require.NoError(t, err)
		return found
	}
	wire, p := newWire(t, direct.URL), *direct
	p.Source = wire.url + "&connect_timeout=600"
	trap := wire.set(stallReplies, saying("COPY ("))
	verify := p.Start("verify")
	verify.Eventually("verify reads rows", trap.sprung)
	running := scratch()
	require.NotEmpty(t, running)
	direct.Sync()
	require.Equal(t, running, scratch())

	verify.Kill()
	direct.Sync()
	require.Empty(t, scratch())
}

func TestIndexesGiveWayOnAFullDisk(t *testing.T) {
	p := small(t)
	disk, err := smallDisk(t)
	if err != nil {
		t.Skipf("no small file system can be mounted: %v", err)
	}
	p.CacheDir = disk
	p.Sync()
	fill(t, disk)
	p.Exec("DELETE FROM t WHERE id = 1")
	require.Contains(t, p.Exits(1, "sync", "--once").Stderr, noSpace)

	indexes := filepath.Join(disk, p.Slot, "keys")
	require.NoError(t, os.MkdirAll(indexes, 0o700))
	require.NoError(t, os.Rename(filepath.Join(disk, "ballast"), filepath.Join(indexes, "of-an-old-file")))
	sync := p.Follow()
	mirrors(p, sync)
	require.Contains(t, sync.Log(), noSpace)
	require.NotContains(t, sync.Log(), "needs a copy")
}
