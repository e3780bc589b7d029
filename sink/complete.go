package sink

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/schema"
	"tarn/sink/keyindex"
)

// complete gives every row of the next changes with its unchanged values filled in, and applies none. The rows come in
// any order, in batches that are valid until each returns, along with their numbers in c.
func (p *Part) complete(
	ctx context.Context, c schema.Changes, each func(whole arrow.RecordBatch, rows []int32) error,
) error {
	return p.do(ctx, func() error {
		batch, rows := collapse(c, p.coder.keys(nil, c.Rows)), schema.View(p.target.Layout, c.Rows)
		out := &completed{builder: schema.NewBuilder(p.target.Layout), limit: p.sink.batchBytes, each: each}
		var wanted []keyindex.Entry
		for row := range int32(len(c.Ops)) {
			if batch.needsAncestor(row) {
				wanted = append(wanted, keyindex.Entry{Key: batch.keys[batch.ancestor[row]], N: uint64(row)})
				continue
			}
			batch.assemble(out.builder, rows, row, ancestorValues{})
			if err := out.note(row); err != nil {
				return err
			}
		}
		heirs, err := p.lookUp(ctx, wanted)
		if err != nil {
			return err
		}
		err = p.readAncestors(ctx, batch, heirs, func(row int32, ancestor ancestorValues) error {
			batch.assemble(out.builder, rows, row, ancestor)
			return out.note(row)
		})
		if err != nil {
			return err
		}
		return out.send()
	})
}

// lookUp finds the present version of each key, and leaves it in place.
func (p *Part) lookUp(ctx context.Context, wanted []keyindex.Entry) (heirs []heir, err error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	keyindex.Sort(wanted)
	lost, err := p.offerRows(ctx, wanted, func(entry keyindex.Entry, f *dataFile, position uint32) (bool, bool) {
		heirs = append(heirs, heir{int32(entry.N), f, position})
		return true, false
	})
	if err == nil && len(lost) > 0 {
		err = p.missing(len(lost), "to take unchanged values from")
	}
	return heirs, err
}

// completed gathers whole rows into batches.
type completed struct {
	builder *schema.Builder
	rows    []int32
	limit   int64
	each    func(arrow.RecordBatch, []int32) error
}

func (c *completed) note(row int32) error {
	if c.rows = append(c.rows, row); int64(c.builder.Size()) < c.limit {
		return nil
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
