package sink

import (
	"github.com/apache/arrow-go/v18/arrow"

	"tarn/schema"
)

// completed gathers the rows of a batch of changes, with their unchanged values filled in. It gives them out in any
// order along with their numbers, in batches that are valid until each returns.
type completed struct {
	builder *schema.Builder
	rows    []int32
	limit   int64
	each    func(whole arrow.RecordBatch, rows []int32) error
}

func (c *completed) add(batch *collapsed, rows *schema.Rows, row int32, ancestor ancestorValues) error {
	batch.assemble(c.builder, rows, row, ancestor)
	if c.rows = append(c.rows, row); int64(c.builder.Size()) < c.limit {
		return nil
	}
	return c.send()
}

// finish adds the rows whose values are all in the batch.
func (c *completed) finish(batch *collapsed, rows *schema.Rows) error {
	for row := range int32(len(batch.Ops)) {
		if batch.needsAncestor(row) {
			continue
		}
		if err := c.add(batch, rows, row, ancestorValues{}); err != nil {
			return err
		}
	}
	return c.send()
}

func (c *completed) send() error {
	if len(c.rows) == 0 {
		return nil
	}
	record, rows := c.builder.Record(), c.rows
	defer record.Release()
	c.rows = c.rows[:0]
	return c.each(record, rows)
}
