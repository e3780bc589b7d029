package sink

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"tarn/schema"
	"tarn/sink/datafile"
	"tarn/sink/keyindex"
)

// heir is a row of a batch that takes unchanged values from its ancestor, the version that the lake holds.
type heir struct {
	row      int32
	file     *dataFile
	position uint32
}

// findAncestors finds and removes the ancestors of these rows of a batch. The heirs come grouped by file, and the rows
// whose ancestors are not there are lost.
func (p *Part) findAncestors(
	ctx context.Context, batch *collapsed, descendants map[int32][]int32,
) (heirs []heir, lost []int32, err error) {
	if len(descendants) == 0 {
		return nil, nil, nil
	}
	wanted := make([]keyindex.Entry, 0, len(descendants))
	for ancestor := range descendants {
		wanted = append(wanted, keyindex.Entry{Key: batch.keys[ancestor], N: uint64(ancestor)})
	}
	keyindex.Sort(wanted)
	wanted, err = p.offerRows(ctx, wanted, func(entry keyindex.Entry, f *dataFile, position uint32) (bool, bool) {
		for _, row := range descendants[int32(entry.N)] {
			heirs = append(heirs, heir{row, f, position})
		}
		return true, f.remove(position)
	})
	for _, entry := range wanted {
		lost = append(lost, descendants[int32(entry.N)]...)
	}
	return heirs, lost, err
}

// offerRows offers the present version of each key, and returns the entries that have none.
func (p *Part) offerRows(ctx context.Context, wanted []keyindex.Entry, take offer) (lost []keyindex.Entry, err error) {
	// Queued deletes go first, or a version that they have replaced would pass for the present one.
	if err := p.resolveEnded(ctx); err != nil {
		return nil, err
	}
	if wanted, err = p.search(ctx, p.files, wanted, take); err != nil || len(wanted) == 0 {
		return nil, err
	}
	fresh, err := p.endFile(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.resolveRest(ctx, fresh); err != nil {
		return nil, err
	}
	return p.search(ctx, fresh, wanted, take)
}

// writeHeirs writes each heir that survives as its values arrive. If whole is set, that gets all rows of the batch.
func (p *Part) writeHeirs(ctx context.Context, batch *collapsed, heirs []heir, whole *completed) error {
	rows := schema.View(p.target.Layout, batch.Rows)
	err := p.readAncestors(ctx, batch, heirs, func(row int32, ancestor ancestorValues) error {
		if whole != nil {
			if err := whole.add(batch, rows, row, ancestor); err != nil {
				return err
			}
		}
		if !batch.survives[row] {
			return nil
		}
		batch.assemble(p.writer.builder(), rows, row, ancestor)
		return p.writer.encodeIfFull()
	})
	if err != nil || whole == nil {
		return err
	}
	return whole.finish(batch, rows)
}

// bequest gives a row of a batch the values of its ancestor, which are valid until it returns.
type bequest func(row int32, ancestor ancestorValues) error

// readAncestors reads in the order in which the ancestors are stored. Heirs may share one.
func (p *Part) readAncestors(ctx context.Context, batch *collapsed, heirs []heir, each bequest) error {
	for len(heirs) > 0 {
		end := 1
		for end < len(heirs) && heirs[end].file == heirs[0].file {
			end++
		}
		if err := p.readAncestorsOfFile(ctx, batch, heirs[:end], each); err != nil {
			return err
		}
		heirs = heirs[end:]
	}
	return nil
}

func (p *Part) readAncestorsOfFile(ctx context.Context, batch *collapsed, heirs []heir, each bequest) error {
	file, err := p.sink.openData(ctx, heirs[0].file)
	if err != nil {
		return err
	}
	slices.SortFunc(heirs, func(a, b heir) int { return cmp.Compare(a.position, b.position) })
	positions := roaring.New()
	for _, heir := range heirs {
		positions.Add(heir.position)
	}
	columns := inheritedColumns(batch, heirs)
	selection := datafile.Selection{Layout: pick(p.target.Layout, columns), Rows: positions, SkipLSN: true}
	return file.Read(ctx, selection, func(record arrow.RecordBatch) error {
		ancestors := schema.View(selection.Layout, record)
		for i := range ancestors.Len() {
			for position := heirs[0].position; len(heirs) > 0 && heirs[0].position == position; heirs = heirs[1:] {
				if err := each(heirs[0].row, ancestorValues{ancestors, columns, i}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func inheritedColumns(batch *collapsed, heirs []heir) []int {
	columns := map[int]bool{}
	for _, heir := range heirs {
		cells, origins := batch.cells(heir.row)
		for i, cell := range cells {
			if origins[i] == none {
				columns[cell.Column] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(columns))
}

// ancestorValues is one row that was read back with some of the layout's columns.
type ancestorValues struct {
	rows    *schema.Rows
	columns []int
	row     int
}

// assemble gives out a row of the batch with its unchanged cells filled in.
func (b *collapsed) assemble(out *schema.Builder, rows *schema.Rows, row int32, ancestor ancestorValues) {
	cells, origins := b.cells(row)
	for column := range int(b.Rows.NumCols()) - 2 {
		origin := row
		if len(cells) > 0 && cells[0].Column == column {
			origin, cells, origins = origins[0], cells[1:], origins[1:]
		}
		if origin != none {
			out.Copy(column, rows, column, int(origin))
			continue
		}
		read, _ := slices.BinarySearch(ancestor.columns, column)
		out.Copy(column, ancestor.rows, read, ancestor.row)
	}
	out.EndRow(rows.LSN(int(row)))
}
