package arrange

import (
	"github.com/apache/arrow-go/v18/arrow"

	"tarn/schema"
)

// copier gathers rows in a batch, and copies neighbours in one step. Rows often arrive in order, as a change log's do.
type copier struct {
	builder *schema.Builder
	longest int // stretch that may wait, uncounted in the size

	from       *schema.Rows
	start, end int // of the stretch that waits
}

func (s *Sorter) newCopier(batchBytes int64) *copier {
	const stretchesInBatch = 4
	rowBytes := s.size/max(s.Rows(), 1) + 1
	return &copier{builder: schema.NewBuilder(s.layout), longest: int(batchBytes / stretchesInBatch / rowBytes)}
}

// add keeps a batch no longer than until its last row, or the next flush.
func (c *copier) add(from *schema.Rows, row int) {
	if from != c.from || row != c.end {
		c.flush()
		c.from, c.start = from, row
	}
	if c.end = row + 1; c.end == from.Len() || c.end-c.start >= c.longest {
		c.flush()
	}
}

func (c *copier) flush() {
	if c.start < c.end {
		c.builder.CopyRows(c.from, c.start, c.end)
		c.start = c.end
	}
}

func (c *copier) size() int64 { return int64(c.builder.Size()) }

// record hands the rows over, or returns nil if there are none.
func (c *copier) record() arrow.RecordBatch {
	if c.flush(); c.builder.Len() == 0 {
		return nil
	}
	return c.builder.Record()
}
