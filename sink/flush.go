package sink

import (
	"context"
	"slices"

	"tarn/manifests"
)

// Flush uploads everything of the Parts of one table, and returns all their live data and delete files. In format
// version 3, the deletion vectors that have changed share one Puffin file. An error fails the Parts that it concerns.
func (s *Sink) Flush(ctx context.Context, parts []*Part) ([]manifests.File, error) {
	for _, p := range parts {
		if err := p.do(ctx, func() error { return p.settle(ctx) }); err != nil {
			return nil, err
		}
	}
	if err := s.saveVectors(ctx, parts, (*dataFile).lacksVector); err != nil {
		return nil, err
	}
	var files []manifests.File
	for _, p := range parts {
		if err := p.do(ctx, func() error { return p.finishUploads(ctx) }); err != nil {
			return nil, err
		}
		for _, f := range p.files {
			files = append(files, f.File)
			if f.deletes != nil {
				files = append(files, *f.deletes)
			}
			f.private, f.privateDeletes = false, false
		}
	}
	return files, nil
}

// Flush is Sink.Flush of this Part alone.
func (p *Part) Flush(ctx context.Context) ([]manifests.File, error) {
	return p.sink.Flush(ctx, []*Part{p})
}

// flush puts everything in the store, for the Part's own use.
func (p *Part) flush(ctx context.Context) error {
	if err := p.settle(ctx); err != nil {
		return err
	}
	if err := p.sink.saveVectors(ctx, []*Part{p}, (*dataFile).unpublished); err != nil {
		return err
	}
	return p.finishUploads(ctx)
}

// settle carries out all that is queued, and writes all but the deletion vectors.
func (p *Part) settle(ctx context.Context) error {
	if err := p.resolveAll(ctx); err != nil {
		return err
	}
	p.dropFiles((*dataFile).empty)
	return p.saveDeleteFiles(ctx)
}

func (p *Part) finishUploads(ctx context.Context) error {
	for _, f := range p.files {
		if err := f.upload.wait(); err != nil {
			return err
		}
		f.upload = nil
	}
	slices.Sort(p.abandoned)
	for _, key := range slices.Compact(p.abandoned) {
		_ = p.sink.store.Delete(ctx, key) // a file that stays costs only its space
	}
	p.abandoned = nil
	return nil
}
