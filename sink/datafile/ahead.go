package datafile

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"golang.org/x/sync/errgroup"
)

// largeRow is the mean size from which rows are too large to hold several batches of them.
const largeRow = 64 << 10

// lanes is how many row groups to fetch and decode at once, while the caller works on an earlier batch.
func (r *reader) lanes(groups []rowGroup) int {
	hasLargeRows := func(g rowGroup) bool {
		return r.parquet.Metadata().RowGroups[g.index].TotalByteSize/(g.end-g.start) > largeRow
	}
	switch {
	case len(groups) < 2, slices.ContainsFunc(groups, hasLargeRows):
		return 0
	case len(r.fields) >= len(r.columns): // whole rows take all the memory that a read has
		return 1
	}
	return 2
}

// readAhead deals the row groups out to the lanes in turn, and takes their batches in the same order.
func (f *File) readAhead(
	ctx context.Context, s Selection, groups []rowGroup, lanes int, consume func(arrow.RecordBatch) error,
) error {
	work, ctx := errgroup.WithContext(ctx)
	batches := make([]chan arrow.RecordBatch, lanes) // nil ends a row group
	for lane := range batches {
		batches[lane] = make(chan arrow.RecordBatch, 1)
		work.Go(func() error {
			send := func(record arrow.RecordBatch) error {
				select {
				case batches[lane] <- record:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			r, err := f.newReader(s)
			for i := lane; i < len(groups) && err == nil; i += lanes {
				if err = r.readGroup(ctx, groups[i], send); err == nil {
					err = send(nil)
				}
			}
			return err
		})
	}
	work.Go(func() error {
		for i := 0; i < len(groups); {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case record := <-batches[i%lanes]:
				if record == nil {
					i++
				} else if err := consume(record); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return work.Wait()
}
