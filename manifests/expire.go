package manifests

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"
)

// tableRetention is a retention with the snapshots that the latest checkpoints name.
type tableRetention struct {
	retention
	pinned []TableEntry
}

func (t *Table) retention(retain time.Duration) tableRetention {
	pinned, _ := t.lake.cuts.of(t.name)
	return tableRetention{retention{t.lake.now(), retain}, pinned}
}

// NextExpiry returns when a Commit with this Retain would next have something to expire, or zero if never. The time
// may have passed. A snapshot that the latest checkpoint names is counted, though it stays until the next one.
func (t *Table) NextExpiry(retain time.Duration) (next time.Time) {
	if retain <= 0 {
		return next
	}
	for _, end := range t.metadata.ends(retention{t.lake.now(), retain}) {
		if next.IsZero() || end.Before(next) {
			next = end
		}
	}
	return next
}

// ends returns, by id, when each snapshot expires that is neither current nor the head of a tag or branch.
func (m *metadata) ends(r retention) map[int64]time.Time {
	replaced := make(map[int64]int64, len(m.Snapshots))
	for _, s := range m.Snapshots {
		if s.ParentID != nil {
			replaced[*s.ParentID] = s.TimestampMS
		}
	}
	ends := make(map[int64]time.Time, len(m.Snapshots))
	for i := range m.Snapshots {
		s, following := &m.Snapshots[i], &m.Snapshots[min(i+1, len(m.Snapshots)-1)]
		ends[s.ID] = r.end(cmp.Or(replaced[s.ID], following.TimestampMS))
		// The checkpoints that name s came after its own mark, and up to that of the following one. Unless a period
		// starts between the two, none of them is the first of a period.
		if i < len(m.Snapshots)-recentSnapshots && r.samePeriod(s.mark(), following.mark()) {
			ends[s.ID] = r.now
		}
	}
	delete(ends, m.CurrentSnapshotID)
	for name, ref := range m.Refs {
		if delete(ends, ref.SnapshotID); name != mainBranch {
			m.prolong(ends, ref)
		}
	}
	return ends
}

// prolong keeps as much of a branch's history as its own limits ask for.
func (m *metadata) prolong(ends map[int64]time.Time, branch snapshotRef) {
	if branch.MinSnapshotsToKeep == 0 && branch.MaxSnapshotAgeMS == 0 {
		return
	}
	s := m.snapshotByID(branch.SnapshotID)
	for depth := 0; s != nil && depth < len(m.Snapshots); depth++ {
		aged := time.UnixMilli(s.TimestampMS + min(branch.MaxSnapshotAgeMS, math.MaxInt64/2))
		if end, expires := ends[s.ID]; depth < branch.MinSnapshotsToKeep {
			delete(ends, s.ID)
		} else if expires && end.Before(aged) {
			ends[s.ID] = aged
		}
		s = m.snapshotByID(inherit(s.ParentID, 0))
	}
}

// mark is the time of the last checkpoint before s, or for want of that its own.
func (s *snapshot) mark() int64 { return cmp.Or(s.notes.CheckpointMS, s.TimestampMS) }

// expire removes the snapshots that are due, and what only they used.
func (m *metadata) expire(r tableRetention) (changed bool) {
	ends := m.ends(r.retention)
	for _, entry := range r.pinned {
		delete(ends, entry.SnapshotID)
	}
	due := func(id int64) bool { end, ends := ends[id]; return ends && !r.now.Before(end) }
	kept := without(m.Snapshots, func(s snapshot) bool { return due(s.ID) })
	if len(kept) == len(m.Snapshots) {
		return false
	}
	m.Snapshots = kept
	// With a gap in the log, time travel would answer with a state that the table did not have at that time.
	for i, entry := range slices.Backward(m.SnapshotLog) {
		if due(entry.SnapshotID) {
			m.SnapshotLog = m.SnapshotLog[i+1:]
			break
		}
	}
	describesDue := func(file json.RawMessage) bool {
		var of snapshotLogEntry
		return json.Unmarshal(file, &of) == nil && due(of.SnapshotID)
	}
	m.Statistics, m.PartitionStatistics = without(m.Statistics, describesDue), without(m.PartitionStatistics, describesDue)
	m.Schemas = without(m.Schemas, func(s tableSchema) bool { return s.ID != m.CurrentSchemaID && !m.usesSchema(s.ID) })
	m.PartitionSpecs = without(m.PartitionSpecs, func(s partitionSpec) bool { return !m.usesSpec(s.ID) })
	return true
}

// usesSchema reports whether a snapshot has the schema, or may have.
func (m *metadata) usesSchema(id int) bool {
	return slices.ContainsFunc(m.Snapshots, func(s snapshot) bool { return s.SchemaID == nil || *s.SchemaID == id })
}

// usesSpec reports whether the spec is the default or has manifests. Another engine's snapshot does not say, so it may.
func (m *metadata) usesSpec(id int32) bool {
	return id == m.DefaultSpecID || slices.ContainsFunc(m.Snapshots, func(s snapshot) bool {
		return s.notes.Specs == "" || slices.Contains(s.notes.specIDs(), id)
	})
}

// without leaves items as they are, since earlier versions share them.
func without[T any](items []T, goes func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), goes)
}
