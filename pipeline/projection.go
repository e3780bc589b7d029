package pipeline

import (
	"maps"
	"slices"
	"time"

	"tarn/manifests"
)

// Projection is thirty days at the rate that the pipeline has had lately, copies aside.
type Projection struct {
	Since   time.Time `json:"measured_since"`
	Reads   int64     `json:"reads"`
	Writes  int64     `json:"writes"`
	Lists   int64     `json:"lists"`
	Deletes int64     `json:"deletes"`
	// LiveBytes is the size of the tables' current files. StorageBytes is that in thirty days, plus the files that
	// retained snapshots will then hold.
	LiveBytes    int64 `json:"live_bytes"`
	StorageBytes int64 `json:"storage_bytes"`
}

// project returns nil until there is a rate to go by.
func project(checkpoint *manifests.Checkpoint) *Projection {
	u := checkpoint.Usage
	if u.Since.IsZero() || u.Writes == 0 {
		return nil
	}
	const month = 30 * 24 * time.Hour
	span := max(time.Since(u.Since), time.Second)
	over := func(count int64, d time.Duration) int64 { return int64(float64(count) * d.Seconds() / span.Seconds()) }
	live, times := liveBytes(checkpoint), scheduleOf(checkpoint.Policy)
	growth := max(live-u.LiveBytes, 0)
	held := over(max(u.BytesWritten-growth, 0), min(times.retain+2*times.grace, month))
	return &Projection{
		Since: u.Since, Reads: over(u.Reads, month), Writes: over(u.Writes, month), Lists: over(u.Lists, month),
		Deletes: over(u.Deletes, month), LiveBytes: live, StorageBytes: live + over(growth, month) + held,
	}
}

// usage adds this process's requests to those of the checkpoints before. A copy is no part of the present rate, and
// neither is last week.
func (r *rounds) usage(next *manifests.Checkpoint) manifests.Usage {
	u, counts := r.leader.checkpoint.Usage, r.counts
	// The checkpoint's own write and listing are counted ahead, since the process may write no other.
	u.Writes, u.Lists = u.Writes+counts.Writes.Swap(-1)+1, u.Lists+counts.Lists.Swap(-1)+1
	u.Reads, u.Deletes = u.Reads+counts.Reads.Swap(0), u.Deletes+counts.Deletes.Swap(0)
	u.BytesWritten += counts.BytesWritten.Swap(0)
	if r.job.finite && !r.job.billed { // so is the state table, which such a job writes last
		u.Writes, r.job.billed = u.Writes+stateWrites, true
	}
	const window = 72 * time.Hour
	switch span := time.Since(u.Since); {
	case u.Since.IsZero() || slices.ContainsFunc(r.leader.checkpoint.Tables, isUnsettled):
		return manifests.Usage{Since: time.Now().UTC(), LiveBytes: liveBytes(next)}
	case span > window:
		return manifests.Usage{
			Since: time.Now().Add(-span / 2).UTC(),
			Reads: u.Reads / 2, Writes: u.Writes / 2, Lists: u.Lists / 2, Deletes: u.Deletes / 2,
			BytesWritten: u.BytesWritten / 2, LiveBytes: (u.LiveBytes + liveBytes(next)) / 2,
		}
	}
	return u
}

func liveBytes(checkpoint *manifests.Checkpoint) (size int64) {
	for _, entry := range checkpoint.Tables {
		size += entry.Bytes
	}
	return size
}

func isUnsettled(entry manifests.TableEntry) bool { return Underway(entry.State) }

// Unpurged is something that may hold deleted rows or dropped columns for longer than the limit on purging.
type Unpurged struct {
	Table string `json:"table"`
	// Tag holds a snapshot that old. Without one, the table, or what an earlier mode left of it, is not kept up.
	Tag   string    `json:"tag,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

func unpurged(checkpoint *manifests.Checkpoint) []Unpurged {
	var all []Unpurged
	if !checkpoint.Policy.Purges {
		return nil
	}
	for _, entry := range checkpoint.Tables {
		leftBehind := entry.Changelog.OldMirror || entry.Changelog.LSN != 0 && entry.Changelog.MetadataLocation == ""
		if leftBehind || entry.Exists() && (entry.State == Gone || entry.State == Blocked) {
			all = append(all, Unpurged{Table: nameOf(entry).String()})
		}
		for _, tag := range slices.Sorted(maps.Keys(entry.Tags)) {
			all = append(all, Unpurged{nameOf(entry).String(), tag, entry.Tags[tag]})
		}
	}
	return all
}
