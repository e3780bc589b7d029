package manifests

import (
	"sync"
	"time"
)

// cuts is the latest checkpoint that a Lake has read or written of each pipeline. Expiry and Collect spare what those
// name, however far a crash has left a table ahead.
type cuts struct {
	mu     sync.Mutex
	bySlot map[string]cut
}

type cut struct {
	time   time.Time
	tables map[Name]TableEntry
}

func (c *cuts) saw(slot string, checkpoint *Checkpoint) {
	latest := cut{checkpoint.Time, make(map[Name]TableEntry, len(checkpoint.Tables))}
	for _, e := range checkpoint.Tables {
		for _, h := range e.holds() {
			// Two source tables can have had one name.
			if *h.location != "" || latest.tables[h.name].MetadataLocation == "" {
				latest.tables[h.name] = TableEntry{MetadataLocation: *h.location, SnapshotID: *h.snapshotID}
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !latest.time.Before(c.bySlot[slot].time) { // a slow reader may come after the writer
		c.bySlot[slot] = latest
	}
}

// of returns what the checkpoints name of a table, and the time of the latest that does, or zero.
func (c *cuts) of(name Name) (entries []TableEntry, latestMS int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cut := range c.bySlot {
		if e, ok := cut.tables[name]; ok {
			entries, latestMS = append(entries, e), max(latestMS, cut.time.UnixMilli())
		}
	}
	return entries, latestMS
}
