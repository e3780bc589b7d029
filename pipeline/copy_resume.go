package pipeline

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"tarn/manifests"
	"tarn/pipeline/share"
	"tarn/schema"
	"tarn/snapshot"
	"tarn/wal"
)

// work is what a table that is not live has achieved by a checkpoint's position. A part that it does not name is
// copied from the start, so a table with nothing worth keeping has no work at all.
type work struct {
	Base     string                `json:"base"` // the metadata file that Kept refers to
	Version  schema.Version        `json:"version"`
	Kept     map[uint32]keptPart   `json:"kept,omitempty"`
	Copies   map[uint32]copyRecord `json:"copies,omitempty"`
	Log      logWork               `json:"log,omitzero"`
	Backfill bool                  `json:"backfill,omitempty"`
}

// logWork is what a change log has got since it was published at LSN.
type logWork struct {
	LSN   wal.LSN          `json:"lsn"`
	Files []manifests.File `json:"files,omitempty"`
	debt
}

// keptPart is a part that has its rows, by how its files differ from the published ones.
type keptPart struct {
	Added   []manifests.File `json:"added,omitempty"`
	Removed []string         `json:"removed,omitempty"`
}

// copyRecord is a copy with receipts, or one that carries the log. Staged holds its changes from From on.
type copyRecord struct {
	ID      string           `json:"id"`
	From    wal.LSN          `json:"from"`
	Staged  []manifests.File `json:"staged,omitempty"`
	Carries bool             `json:"carries,omitempty"`
	OldRows bool             `json:"old_rows,omitempty"`
}

// saveWork takes the files of those parts that have their rows.
func (t *table) saveWork(ctx context.Context, files []manifests.File) (json.RawMessage, error) {
	w := work{Base: t.iceberg.Location(), Version: t.version, Kept: map[uint32]keptPart{}, Copies: map[uint32]copyRecord{}}
	if l := t.log; l.writes() {
		logged, err := l.rows.Flush(ctx)
		if err != nil {
			return nil, err
		}
		w.Log, w.Backfill = logWork{l.stored.lsn, logged, l.debt}, t.backfill
	}
	var published map[uint32][]manifests.File
	now := t.byPart(files)
	for oid, p := range t.parts {
		if p.copy != nil {
			if p.copy.resumable.Load() {
				w.Copies[oid] = copyRecord{p.copy.id, p.from, p.copy.staged, p.copy.carries, p.copy.oldRows}
			}
			continue
		}
		if published == nil && t.mirrors() {
			all, err := t.iceberg.Files(ctx)
			if err != nil {
				return nil, err
			}
			published = t.byPart(all)
		}
		w.Kept[oid] = difference(published[oid], now[oid])
	}
	if len(w.Kept)+len(w.Copies) == 0 {
		return nil, nil
	}
	return json.Marshal(w)
}

func difference(before, after []manifests.File) keptPart {
	var delta keptPart
	had, has := idsOf(before), idsOf(after)
	for _, file := range before {
		if !has[idOf(file)] {
			delta.Removed = append(delta.Removed, idOf(file))
		}
	}
	for _, file := range after {
		if !had[idOf(file)] {
			delta.Added = append(delta.Added, file)
		}
	}
	return delta
}

func (delta keptPart) applyTo(files []manifests.File) []manifests.File {
	removed := idsOf(nil, delta.Removed...)
	left := slices.DeleteFunc(slices.Clone(files), func(f manifests.File) bool { return removed[idOf(f)] })
	return append(left, delta.Added...)
}

// resume gives a table the parts that its work names. Work that no longer fits is dropped.
func (s *session) resume(t *table) error {
	var w work
	if json.Unmarshal(t.entry.Work, &w) != nil || w.Base != t.iceberg.Location() || w.Version.Shape == nil ||
		w.Version.Shape.Mode.Logs() && (t.log == nil || w.Log.LSN != t.log.stored.lsn) {
		return nil //nolint:nilerr // a fresh copy needs none of it
	}
	unpublished := slices.Clone(w.Log.Files)
	for _, kept := range w.Kept {
		unpublished = append(unpublished, kept.Added...)
	}
	if whole, err := s.stillHas(unpublished); !whole {
		return err
	}
	t.version, t.changed, t.moved = w.Version, true, true
	s.keep(t, s.stream.Position(), w.Kept)
	if s.startLog(t, w.Log.Files); t.log.writes() {
		t.log.debt, t.backfill = w.Log.debt, w.Backfill
	}
	var fresh []uint32
	for _, part := range w.Version.Shape.Parts {
		record, copying := w.Copies[part.OID]
		if !copying {
			if t.parts[part.OID] == nil {
				fresh = append(fresh, part.OID)
			}
			continue
		}
		p := s.addPart(t, part.OID, record.From)
		s.stageFor(p, record.ID)
		p.copy.staged, p.read.progress = record.Staged, &snapshot.Progress{}
		p.copy.resumable.Store(true)
		if p.copy.logDuties = (logDuties{carries: record.Carries, oldRows: record.OldRows, owesRows: true}); record.Carries {
			t.log.owe(anywhere)
		}
		var err error
		if p.copy.pieces, err = s.receipts(p.copy); err != nil {
			return err
		}
		s.log.Info("resuming a copy", "table", t.name.String(), "finished_pieces", len(p.copy.pieces))
	}
	for _, oid := range fresh {
		s.copyPart(t, oid, t.entry.Reason)
	}
	return nil
}

// findAbandonedCopies has the stages, receipts and plans removed that a crash has left without a copy.
func (r *rounds) findAbandonedCopies() error {
	active := map[string]bool{}
	for _, t := range r.tables {
		for _, p := range t.parts {
			if p.copy != nil {
				active[p.copy.id] = true
			}
		}
	}
	folder := r.stateKey("copies")
	for object, err := range r.store.List(r.ctx, folder) {
		if err != nil {
			return err
		}
		id, _, _ := strings.Cut(strings.TrimPrefix(object.Key, folder+"/"), "/")
		if !active[id] && !share.TellsLateWorkers(object) {
			r.needless = append(r.needless, object.Key)
		}
	}
	return nil
}
