package sink

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/manifests"
	"tarn/sink/keyindex"
	"tarn/wal"
)

// smallQueue is a number of queued deletes that is not worth a search just to free their memory.
const smallQueue = 1 << 10

// Part is the rows of one Target as changes are applied. It is for one goroutine at a time; different Parts run
// concurrently. After an error it only fails, and must be opened again from the files of a Flush.
type Part struct {
	sink   *Sink
	ctx    context.Context // of the uploads, which outlast the call that starts them
	cancel context.CancelFunc
	err    error

	target Target
	coder  keyCoder
	writer *Writer

	files     []*dataFile      // oldest first
	joined    int              // of the newest file
	nextRow   int64            // sequence number of the first row that is in none of them
	queue     []keyindex.Entry // deletes: a key, and the sequence number that its row is below
	spans     []span           // of the queue's keys, if those are hashes
	searched  bool             // since the queue was last emptied
	bitmaps   int64            // memory of the files' deleted positions
	abandoned []string         // files that were written and dropped without anyone hearing of them
	era       int              // counts the changes that make a planned compaction useless
	counts    manifests.Counts
	fences    []wal.LSN

	tolerant bool
	owed     map[keyindex.Key]struct{}
}

// OpenPart takes up the files that a Writer or the last Flush gave. It does no I/O.
func (s *Sink) OpenPart(t Target, files []manifests.File) *Part {
	p := &Part{sink: s}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.aim(t)
	p.files, p.err = pairFiles(files)
	p.joined = len(p.files)
	return p
}

func (p *Part) aim(t Target) {
	p.target, p.coder = t, newKeyCoder(t)
	p.writer = &Writer{sink: p.sink, ctx: p.ctx, target: t, fileSize: p.sink.fileSize}
}

// do runs one step of work. If ctx ends meanwhile, so do the uploads, which the step may be waiting for.
func (p *Part) do(ctx context.Context, step func() error) error {
	if p.err == nil {
		defer context.AfterFunc(ctx, p.cancel)()
		p.err = step()
	}
	return p.err
}

// Truncate removes every row, and the key indexes with them.
func (p *Part) Truncate() {
	p.collectFiles()
	p.writer.Abort()
	p.dropFiles(func(*dataFile) bool { return true })
	p.queue, p.owed = nil, nil
	p.era++
	p.counts.Truncate++
}

// Buffered is the memory that Shed would free.
func (p *Part) Buffered() int64 {
	size := p.writer.buffered() + p.bitmaps
	if len(p.queue) > smallQueue {
		size += int64(cap(p.queue)) * keyindex.EntrySize
	}
	return size
}

// Size is that of the data files that have ended.
func (p *Part) Size() (size int64) {
	for _, f := range p.files {
		size += f.Size
	}
	return size
}

// Shed frees memory. It ends the open data file only if many deletes wait for rows of that file.
func (p *Part) Shed(ctx context.Context) error {
	return p.do(ctx, func() error {
		if err := p.writer.shed(); err != nil {
			return err
		}
		if err := p.shortenQueue(ctx, smallQueue); err != nil {
			return err
		}
		p.queue = append([]keyindex.Entry(nil), p.queue...)
		return p.unloadDeletes(ctx)
	})
}

// Scan flushes, then gives the live rows in the present layout. It trusts nothing but the files in the store. A batch
// is valid until each returns.
func (p *Part) Scan(ctx context.Context, each func(arrow.RecordBatch) error) error {
	if err := p.do(ctx, func() error { return p.flush(ctx) }); err != nil {
		return err
	}
	for _, f := range p.files {
		stored, err := p.sink.asStored(ctx, f)
		if err != nil {
			return err
		}
		if err := p.sink.readLive(ctx, stored, p.target.Layout, each); err != nil {
			return err
		}
	}
	return nil
}

// Close drops what is not flushed.
func (p *Part) Close() {
	p.cancel()
	p.writer.Abort()
	for _, f := range p.files {
		f.upload.abort()
	}
	p.files, p.queue, p.owed, p.bitmaps, p.err = nil, nil, nil, 0, context.Canceled
}
