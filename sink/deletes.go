package sink

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"tarn/manifests"
	"tarn/sink/datafile"
)

// readDeletes returns a file's deleted positions, from memory if they are there.
func (s *Sink) readDeletes(ctx context.Context, f *dataFile) (*roaring.Bitmap, error) {
	if f.deleted != nil {
		return f.deleted, nil
	}
	if f.deletes == nil {
		return roaring.New(), nil
	}
	if f.deletes.Vector != nil {
		return datafile.ReadVector(ctx, s.store, *f.deletes)
	}
	file, err := datafile.Open(ctx, s.store, f.deletes.Key, f.deletes.Size, s.readBytes)
	if err != nil {
		return nil, err
	}
	return file.Deletes(ctx)
}

// remove deletes a row of a file whose positions are loaded, and reports whether it was live.
func (f *dataFile) remove(position uint32) bool {
	live := f.deleted.CheckedAdd(position)
	f.unsaved = f.unsaved || live
	return live
}

// saveDeleteFiles replaces the delete file of each data file that has lost rows, if the table has format version 2.
func (p *Part) saveDeleteFiles(ctx context.Context) error {
	if p.target.version3() {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFiles)
	for _, f := range p.files {
		if !f.unsaved {
			continue
		}
		p.abandonDeletes(f)
		group.Go(func() error {
			file, err := p.writeDeletes(ctx, f)
			if err == nil {
				f.deletes, f.privateDeletes, f.unsaved = &file, true, false
			}
			return err
		})
	}
	return group.Wait()
}

func (p *Part) abandonDeletes(f *dataFile) {
	if f.privateDeletes {
		p.abandoned = append(p.abandoned, f.deletes.Key)
	}
}

func (p *Part) writeDeletes(ctx context.Context, f *dataFile) (file manifests.File, err error) {
	release, err := p.sink.reserve(ctx, 1<<20+min(4*int64(f.deleted.GetCardinality()), p.sink.groupBytes))
	if err != nil {
		return file, err
	}
	defer release()
	spool, err := p.sink.createSpool()
	if err != nil {
		return file, err
	}
	if file, err = p.sink.encoders.WriteDeletes(spool, p.sink.store.URL(f.Key), f.deleted); err != nil {
		_ = spool.Close()
		return file, err
	}
	file.Key, file.DeletesFrom, file.Partition = p.target.fileKey(f.File, "-deletes.parquet"), f.Key, f.Partition
	transfer, err := p.sink.upload(ctx, spool, file)
	if err != nil {
		return file, err
	}
	return file, transfer.wait()
}

// unloadDeletes moves all deleted positions from memory to the store.
func (p *Part) unloadDeletes(ctx context.Context) error {
	if err := p.saveDeleteFiles(ctx); err != nil {
		return err
	}
	if err := p.sink.saveVectors(ctx, []*Part{p}, func(f *dataFile) bool { return f.unsaved }); err != nil {
		return err
	}
	for _, f := range p.files {
		f.deleted = nil
	}
	p.bitmaps = 0
	return nil
}

// limitBitmaps unloads the deleted positions if they have outgrown their share of memory.
func (p *Part) limitBitmaps(ctx context.Context) error {
	if p.measureBitmaps(); p.bitmaps <= p.sink.bitmapBytes {
		return nil
	}
	return p.unloadDeletes(ctx)
}

func (p *Part) measureBitmaps() {
	p.bitmaps = 0
	for _, f := range p.files {
		if f.deleted != nil {
			p.bitmaps += int64(f.deleted.GetSizeInBytes())
		}
	}
}
