package sink

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"tarn/fault"
	"tarn/manifests"
	"tarn/schema"
	"tarn/sink/datafile"
)

// dataFile is a data file of a Part and its deleted rows.
type dataFile struct {
	manifests.File
	upload   *transfer // nil once the file is known to be in the store
	firstRow int64     // sequence number
	private  bool      // no Flush has returned it
	replayed bool      // written in tolerant mode

	joined       int  // counts up as files join their Part
	committed    bool // so FirstRowID and Sequence are the table's
	holdsLineage bool // in its own columns, for every row
	compacted    bool // its rows have moved to other files

	deletes        *manifests.File
	privateDeletes bool
	deleted        *roaring.Bitmap // nil until needed
	unsaved        bool            // deleted has more than deletes
}

// pairFiles gives each data file its delete file. Their rows are older than any that a Part writes.
func pairFiles(files []manifests.File) ([]*dataFile, error) {
	var paired []*dataFile
	byKey := map[string]*dataFile{}
	for _, f := range files {
		if f.DeletesFrom == "" {
			byKey[f.Key] = &dataFile{File: f, firstRow: -f.Rows, joined: len(paired)}
			byKey[f.Key].committed = f.FirstRowID != nil || f.Sequence != 0
			paired = append(paired, byKey[f.Key])
		}
	}
	for _, f := range files {
		data := byKey[f.DeletesFrom]
		if data == nil {
			continue
		}
		if data.deletes != nil {
			return paired, fault.Operator.Errorf(
				"%s has two delete files, so another program has changed its table: run tarn backfill for it", data.Key)
		}
		data.deletes = &f
	}
	return paired, nil
}

func (f *dataFile) deletedRows() int64 {
	switch {
	case f.deleted != nil:
		return int64(f.deleted.GetCardinality())
	case f.deletes != nil:
		return f.deletes.Rows
	}
	return 0
}

func (f *dataFile) empty() bool { return f.deletedRows() >= f.Rows }

// join marks files as the Part's newest.
func (p *Part) join(files ...*dataFile) []*dataFile {
	p.joined++
	for _, f := range files {
		f.joined = p.joined
	}
	return files
}

// collectFiles takes over the files that the Writer has ended.
func (p *Part) collectFiles() {
	for _, t := range p.writer.ended {
		f := &dataFile{File: t.file, upload: t, firstRow: p.nextRow, private: true, replayed: p.tolerant}
		p.files = append(p.files, p.join(f)...)
		p.nextRow += f.Rows
	}
	p.writer.ended = nil
}

// endFile ends the open data file and returns the files that this adds to the Part.
func (p *Part) endFile(ctx context.Context) ([]*dataFile, error) {
	if p.target.arranged() {
		if err := p.resolveHeld(ctx); err != nil {
			return nil, err
		}
	}
	p.collectFiles()
	known := len(p.files)
	err := p.writer.end()
	p.collectFiles()
	return p.files[known:], err
}

func (p *Part) dropFiles(leaves func(*dataFile) bool) {
	p.files = slices.DeleteFunc(p.files, func(f *dataFile) bool {
		if !leaves(f) {
			return false
		}
		f.upload.abort()
		p.removeIndex(f)
		p.abandonDeletes(f)
		if f.private {
			p.abandoned = append(p.abandoned, f.Key)
		}
		return true
	})
	p.measureBitmaps()
}

// openData opens a data file whose positions are going to be relied on.
func (s *Sink) openData(ctx context.Context, f *dataFile) (*datafile.File, error) {
	from := s.store
	if f.upload != nil {
		from = uploading{from, f.upload}
	}
	file, err := datafile.Open(ctx, from, f.Key, f.Size, s.readBytes)
	if err == nil && file.Rows() != f.Rows {
		return nil, datafile.Damaged(s.store, f.Key, "it has another number of rows than its manifest says")
	}
	return file, err
}

// asStored describes a data file and its delete file with the sizes that they have in the store now.
func (s *Sink) asStored(ctx context.Context, f *dataFile) (*dataFile, error) {
	measure := func(file *manifests.File) (err error) {
		file.Size, err = s.store.Size(ctx, file.Key)
		return datafile.ReadError(s.store, file.Key, err)
	}
	stored := &dataFile{File: f.File}
	if f.deletes != nil {
		stored.deletes = new(*f.deletes)
		if err := measure(stored.deletes); err != nil {
			return nil, err
		}
	}
	return stored, measure(&stored.File)
}

// readLive gives the rows of a flushed file that are not deleted.
func (s *Sink) readLive(ctx context.Context, f *dataFile, l schema.Layout, each func(arrow.RecordBatch) error) error {
	deleted, err := s.readDeletes(ctx, f)
	if err != nil {
		return err
	}
	file, err := s.openData(ctx, f)
	if err != nil {
		return err
	}
	rows := roaring.AndNot(file.All(), deleted)
	if int64(rows.GetCardinality()+deleted.GetCardinality()) != f.Rows {
		return datafile.Damaged(s.store, f.Key, "it lacks a row that its delete file names")
	}
	return file.Read(ctx, datafile.Selection{Layout: l, Rows: rows}, inheriting(f.File, l, rows, each))
}
