package pipeline

import (
	"slices"
	"time"

	"tarn/manifests"
	"tarn/pipeline/cut"
	"tarn/pipeline/statetable"
)

// usage adds this process's requests to those of the checkpoints before. A copy is no part of the present rate, and
// neither is last week.
func (r *rounds) usage(next *manifests.Checkpoint) manifests.Usage {
	u, counts := r.leader.checkpoint.Usage, r.counts
	// The checkpoint's own write and listing are counted ahead, since the process may write no other.
	u.Writes, u.Lists = u.Writes+counts.Writes.Swap(-1)+1, u.Lists+counts.Lists.Swap(-1)+1
	u.Reads, u.Deletes = u.Reads+counts.Reads.Swap(0), u.Deletes+counts.Deletes.Swap(0)
	u.BytesWritten += counts.BytesWritten.Swap(0)
	if r.job.finite && !r.job.billed { // so is the state table, which such a job writes last
		u.Writes, r.job.billed = u.Writes+statetable.Writes, true
	}
	const window = 72 * time.Hour
	switch span := time.Since(u.Since); {
	case u.Since.IsZero() || slices.ContainsFunc(r.leader.checkpoint.Tables, cut.IsUnderway):
		return manifests.Usage{Since: time.Now().UTC(), LiveBytes: cut.LiveBytes(next)}
	case span > window:
		return manifests.Usage{
			Since: time.Now().Add(-span / 2).UTC(),
			Reads: u.Reads / 2, Writes: u.Writes / 2, Lists: u.Lists / 2, Deletes: u.Deletes / 2,
			BytesWritten: u.BytesWritten / 2, LiveBytes: (u.LiveBytes + cut.LiveBytes(next)) / 2,
		}
	}
	return u
}
