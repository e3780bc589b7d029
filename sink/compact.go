package sink

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"tarn/manifests"
)

// Compaction writes the live rows of some files of a Part again. Run works on a copy of what the Part knew at the
// plan, and Adopt brings the result up to date.
//
// The rows that it reads are numbered from zero. Unless the Target is arranged, they are written in that order.
type Compaction struct {
	sink   *Sink
	part   *Part
	target Target
	era    int
	jobs   []job   // of the inputs' copies
	inputs []input // in the order in which they are read

	outputs []manifests.File
	order   *os.File // if they are reordered, the number of each row written, in four bytes
	err     error
}

// input is a file of the Part, and a copy of it as it was at the plan.
type input struct{ file, planned *dataFile }

var errNotRun = errors.New("a compaction was adopted twice, or before it had run")

// PlanCompaction returns one bounded unit of work on the files that the last Flush or Adopt left, or nil if nothing is
// due. It does no I/O.
func (p *Part) PlanCompaction(e Effort) *Compaction {
	if p.err != nil || p.tolerant {
		return nil
	}
	files := slices.DeleteFunc(slices.Clone(p.files), func(f *dataFile) bool {
		return f.private || f.privateDeletes || p.target.version3() && !f.committed && !f.holdsLineage
	})
	jobs := planner{p.target, e, p.sink.fileSize, p.fences}.plan(files)
	if len(jobs) == 0 {
		return nil
	}
	c := &Compaction{sink: p.sink, part: p, target: p.target, era: p.era, jobs: jobs, err: errNotRun}
	for _, j := range jobs {
		// In the order of their age, rows that were written together stay together, and keep their bounds narrow.
		slices.SortStableFunc(j.files, func(a, b *dataFile) int { return compareAge(a.File, b.File) })
		for i, f := range j.files {
			j.files[i] = new(*f)
			if f.deleted != nil {
				j.files[i].deleted = f.deleted.Clone()
			}
			c.inputs = append(c.inputs, input{f, j.files[i]})
		}
	}
	return c
}

// Bytes is the size of the data files that Run reads.
func (c *Compaction) Bytes() (size int64) {
	for _, in := range c.inputs {
		size += in.planned.Size
	}
	return size
}

// Run writes and uploads the new files, with the memory of one Writer and one read. It may be called once, on any
// goroutine, beside the Part's own work. An error does the Part no harm.
func (c *Compaction) Run(ctx context.Context) error {
	if c.err = c.write(ctx); c.err == nil {
		c.err = c.index(ctx)
	}
	if c.err != nil {
		c.closeOrder()
	}
	return c.err
}

func (c *Compaction) write(ctx context.Context) (err error) {
	w := c.sink.NewWriter(ctx, c.target.forMovedRows())
	defer w.Abort()
	if c.target.arranged() {
		if c.order, err = c.sink.createSpool(); err != nil {
			return err
		}
	}
	order := bufio.NewWriter(c.order)
	var first int64 // the number of the job's first row
	w.onPlace = func(numbers []uint64) {
		for _, number := range numbers {
			// An error stays until Flush.
			_, _ = order.Write(binary.LittleEndian.AppendUint32(order.AvailableBuffer(), uint32(first)+uint32(number)))
		}
	}
	for _, j := range c.jobs {
		rows, err := c.writeJob(ctx, w, j)
		if err != nil {
			return err
		}
		first += rows
	}
	if c.outputs, err = w.Finish().Wait(); err != nil {
		return err
	}
	return order.Flush()
}

func (c *Compaction) writeJob(ctx context.Context, w *Writer, j job) (rows int64, err error) {
	if w.fileSize = 2 * c.sink.fileSize; j.merge {
		w.fileSize = math.MaxInt64
	}
	for _, f := range j.files {
		if f.deleted, err = c.sink.readDeletes(ctx, f); err != nil {
			return 0, err
		}
		if err := c.sink.readLive(ctx, f, w.target.Layout, w.Write); err != nil {
			return 0, err
		}
		rows += f.Rows - f.deletedRows()
	}
	return rows, w.end()
}

// index builds the new files' key indexes if the table has deletes, so that the stream need not wait for them.
func (c *Compaction) index(ctx context.Context) error {
	if !slices.ContainsFunc(c.inputs, func(in input) bool { return in.planned.deletedRows() > 0 }) {
		return nil
	}
	p := c.sink.OpenPart(c.target, c.outputs)
	defer p.Close()
	for _, f := range p.files {
		index, err := p.buildIndex(ctx, f)
		if err != nil {
			return err
		}
		_ = index.Close()
	}
	return nil
}

func (c *Compaction) closeOrder() {
	if c.order != nil {
		_ = c.order.Close()
	}
}

// placesOf turns the numbers of rows into their places among all the rows written.
func (c *Compaction) placesOf(numbers *roaring.Bitmap) (*roaring.Bitmap, error) {
	if c.order == nil || numbers.IsEmpty() {
		return numbers, nil
	}
	var rows int64
	for _, f := range c.outputs {
		rows += f.Rows
	}
	places, buffer := roaring.New(), make([]byte, 64<<10)
	for place := int64(0); place < rows; {
		chunk := buffer[:min(int64(len(buffer)), 4*(rows-place))]
		if _, err := c.order.ReadAt(chunk, 4*place); err != nil {
			return nil, err
		}
		for number := range slices.Chunk(chunk, 4) {
			if numbers.Contains(binary.LittleEndian.Uint32(number)) {
				places.Add(uint32(place))
			}
			place++
		}
	}
	return places, nil
}
