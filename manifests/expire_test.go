package manifests

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/fault"
	"tarn/store"
)

// At a commit a second for longer than is retained, the second half must cost what the first did once it was full.
func TestFiveThousandRoundsStayFlat(t *testing.T) {
	const retain, grace, rounds, window = 30 * time.Minute, 2 * time.Minute, 5000, 500
	type cost struct{ metadata, objects, roundCalls, upkeepCalls int }
	var costs []cost
	r := newTimeline(t)
	r.checkpoint("")
	for range rounds / window {
		r.store.calls = nil
		for range window {
			r.round(time.Second, retain, "")
		}
		c := cost{roundCalls: len(r.store.calls)}
		r.collect(grace)
		require.NoError(t, r.checkpoints.Expire(t.Context(), retain))
		c.metadata, c.objects = len(get(t, r.memory, r.table.Location())), len(r.memory.objects)
		c.upkeepCalls = len(r.store.calls) - c.roundCalls
		costs = append(costs, c)
	}
	t.Logf("%+v", costs)
	for _, c := range costs[5:] {
		require.Less(t, c.metadata, 200_000)
		require.Equal(t, costs[4].roundCalls, c.roundCalls)
		require.InEpsilon(t, costs[4].metadata, c.metadata, 0.02)
		require.InEpsilon(t, costs[4].objects, c.objects, 0.02)
		require.InEpsilon(t, costs[4].upkeepCalls, c.upkeepCalls, 0.02)
	}

	history, err := r.checkpoints.history(t.Context())
	require.NoError(t, err)
	require.InDelta(t, recentCheckpoints+periods, len(history), 5)
	for _, h := range history[:len(history)-1] { // the oldest is just leaving
		cut, err := r.checkpoints.At(t.Context(), h.time)
		require.NoError(t, err)
		require.Equal(t, h.sequence, cut.Sequence)
		require.True(t, r.table.resolve(cut.Tables[0].holds()[0]), "thinning took the snapshot of checkpoint %d", h.sequence)
	}
	log := r.table.metadata.SnapshotLog
	require.GreaterOrEqual(t, len(log), recentSnapshots)
	for i := 1; i < len(log); i++ {
		require.Equal(t, log[i-1].SnapshotID, *r.table.metadata.snapshotByID(log[i].SnapshotID).ParentID, "a gap")
	}
}

func TestASnapshotIsRetainedFromWhenItWasReplaced(t *testing.T) {
	r := newTimeline(t)
	r.round(0, day, "")
	require.Zero(t, r.table.NextExpiry(day))
	r.now = r.now.Add(10 * day)
	r.round(0, day, "")
	due := r.table.NextExpiry(day)
	require.True(t, due.Equal(r.now.Add(day)), due)

	idle := Commit{Layout: plainLayout(), Files: filesOf(t, r.table), Retain: day}
	r.now = due.Add(-time.Millisecond)
	r.commit(idle)
	require.Equal(t, 2, r.table.version)
	r.now = due
	r.commit(idle)
	require.Len(t, r.open().metadata.Snapshots, 1)
	require.Zero(t, r.table.NextExpiry(day))
}

func TestATaggedCutOutlastsRetention(t *testing.T) {
	r := newTimeline(t)
	replaced := r.round(time.Hour, day, "nightly")
	nightly := r.round(time.Hour, day, "nightly")
	require.Equal(t, map[string]time.Time{"nightly": r.now.Add(-time.Hour / 2)}, r.open().Tags())
	resolved, err := r.lake.Resolve(t.Context(), replaced)
	require.NoError(t, err)
	require.Equal(t, replaced, resolved)

	for range 30 {
		r.round(day, day, "")
	}
	require.NoError(t, r.checkpoints.Expire(t.Context(), day))
	r.sweep()
	r.restart()
	cut, err := r.checkpoints.Tagged(t.Context(), "nightly")
	require.NoError(t, err)
	require.Equal(t, nightly, cut)
	resolved, err = r.lake.Resolve(t.Context(), cut)
	require.NoError(t, err)
	require.Equal(t, r.table.Location(), resolved.Tables[0].MetadataLocation)
	require.Equal(t, r.table.metadata.Refs["nightly"].SnapshotID, resolved.Tables[0].SnapshotID)
	require.Equal(t, nightly, cut, "Resolve changes a copy")

	_, err = r.lake.Resolve(t.Context(), replaced)
	requireOperator(t, err, "public.orders", "--retain")
	for _, find := range []func() (*Checkpoint, error){
		func() (*Checkpoint, error) { return r.checkpoints.At(t.Context(), replaced.Time) },
		func() (*Checkpoint, error) { return r.checkpoints.Tagged(t.Context(), "weekly") },
	} {
		none, err := find()
		require.NoError(t, err)
		require.Nil(t, none)
	}
	err = r.table.Commit(t.Context(), Commit{Tag: mainBranch})
	require.Equal(t, fault.Usage, fault.ClassOf(err))
}

func TestTheLatestCheckpointStaysReadableThroughCrashes(t *testing.T) {
	r := newTimeline(t)
	cut := r.round(time.Second, time.Second, "")
	file := filesOf(t, r.table)[0]
	for range 2 * maxMetadataLog {
		r.now = r.now.Add(day)
		r.restart()
		r.commit(Commit{Layout: plainLayout(), Files: []File{r.put(dataFile(ownName()))}, Retain: time.Second})
		r.sweep()
	}
	version, err := r.table.readLocation(t.Context(), cut.Tables[0].MetadataLocation)
	require.NoError(t, err)
	then := &Table{lake: r.lake}
	require.NoError(t, then.adopt(version))
	require.Equal(t, []File{file}, filesOf(t, then))
	require.True(t, r.has(file.Key))
}

func TestCollectWaitsOutTheGraceAndSparesWhatIsNotItsOwn(t *testing.T) {
	r := newTimeline(t)
	r.round(time.Second, day, "")
	stale := r.table.Clone()
	r.round(time.Second, day, "")
	const id = "5b0f6c1e-8a43-4d7b-9c55-2f1e0d7a6b39"
	spared := []string{filesOf(t, r.table)[0].Key}
	for _, name := range []string{
		"data/00000-0-" + id + ".parquet", "data/20260304_050607_00001_abcde-" + id + ".parquet", "notes.txt",
		"metadata/" + id + "-m0.avro", "metadata/snap-1-1-" + id + ".avro", "metadata/snap-1-" + id + ".avro",
		"metadata/00001-" + id + ".metadata.json", "data/" + ownName() + ".parquet.bak",
	} {
		spared = append(spared, r.put(File{Key: orders().Folder() + "/" + name}).Key)
	}
	orphan := r.put(dataFile(ownName()))
	r.now = r.now.Add(time.Second)
	before, young := r.now, r.put(dataFile(ownName()))
	collect := func(after time.Duration) (int, time.Time) {
		r.now = r.now.Add(after)
		removed, again, err := stale.Collect(t.Context(), time.Hour, before)
		require.NoError(t, err)
		return removed, again
	}
	removed, again := collect(day)
	require.Zero(t, removed)
	require.True(t, again.Equal(r.now.Add(time.Hour)), again)
	removed, _ = collect(time.Hour - time.Millisecond)
	require.Zero(t, removed)
	removed, again = collect(time.Millisecond)
	require.Equal(t, 1, removed)
	require.NotZero(t, again, "the young file waits")
	require.False(t, r.has(orphan.Key))
	for _, key := range append(spared, young.Key) {
		require.True(t, r.has(key), key)
	}
}

func TestCollectRemovesNothingIfASnapshotCannotBeRead(t *testing.T) {
	r := newTimeline(t)
	r.round(time.Second, day, "")
	file, list := filesOf(t, r.table)[0], r.table.metadata.snapshot().ManifestList
	r.round(time.Second, day, "")
	key, _ := store.Key(r.memory, list)
	data := string(r.memory.objects[key])
	r.memory.objects[key] = []byte(data[:strings.Index(data, data[len(data)-16:])+16]) // only the header
	for range 2 {
		_, _, err := r.table.Collect(t.Context(), 0, r.now.Add(1))
		requireOperator(t, err, list)
	}
	require.True(t, r.has(file.Key))
}

func TestStaleWritersAreFencedAfterOldVersionsAreGone(t *testing.T) {
	r := newTimeline(t)
	creator := r.open()
	first := r.round(time.Hour, time.Hour, "")
	writer, checkpoints := r.open(), r.newLake().Checkpoints("tarn")
	filesOf(t, writer)
	_, err := checkpoints.Latest(t.Context())
	require.NoError(t, err)
	for range 2 * maxMetadataLog {
		r.round(time.Hour, time.Hour, "")
	}
	r.sweep()
	require.NoError(t, r.checkpoints.Expire(t.Context(), time.Hour))
	require.False(t, r.has(r.table.versionKey(2)) || r.has(checkpoints.key(2)))

	for _, stale := range []*Table{creator, writer, writer} {
		require.ErrorIs(t, stale.Commit(t.Context(), Commit{Layout: plainLayout()}), ErrConflict)
	}
	require.ErrorIs(t, checkpoints.Write(t.Context(), &Checkpoint{}), ErrConflict)
	require.False(t, r.has(r.table.versionKey(1)) || r.has(r.table.versionKey(2)) || r.has(checkpoints.key(2)))
	require.Equal(t, "41", string(r.memory.objects[hintKey()]))

	for _, hint := range []string{"41", "5", "garbled"} {
		r.memory.objects[hintKey()] = []byte(hint)
		require.Equal(t, r.table.Location(), open(t, r.memory, first.Tables[0].MetadataLocation).Location())
	}
}
