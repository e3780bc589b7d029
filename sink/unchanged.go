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

// findAncestors finds and removes the rows that a batch takes values from. It also returns which of the batch's
// removals it has dealt with.
func (p *Part) findAncestors(ctx context.Context, batch *collapsed) ([]heir, map[int32]bool, error) {
	var wanted []keyindex.Entry
	bequeaths := map[int32]bool{}
	for row := range int32(len(batch.ancestor)) {
		if batch.survives[row] && batch.needsAncestor(row) {
			wanted = append(wanted, keyindex.Entry{Key: batch.keys[batch.ancestor[row]], N: uint64(row)})
			bequeaths[batch.ancestor[row]] = true
		}
	}
	if len(wanted) == 0 {
		return nil, nil, nil
	}
	keyindex.Sort(wanted)
	heirs, lost, err := p.takeRows(ctx, wanted)
	if err != nil {
		return nil, nil, err
	}
	if len(lost) > 0 && !p.tolerant {
		return nil, nil, p.missing(len(lost), "to take unchanged values from")
	}
	for _, entry := range lost {
		if err := p.owe(batch.keys[entry.N]); err != nil {
			return nil, nil, err
		}
	}
	return heirs, bequeaths, nil
}

// takeRows removes the present version of each key. The heirs come grouped by file.
func (p *Part) takeRows(ctx context.Context, wanted []keyindex.Entry) (heirs []heir, lost []keyindex.Entry, err error) {
	take := func(entry keyindex.Entry, f *dataFile, position uint32) (bool, bool) {
		heirs = append(heirs, heir{int32(entry.N), f, position})
		return true, f.remove(position)
	}
	lost, err = p.offerRows(ctx, wanted, take)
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

// writeHeirs writes each heir as its values arrive.
func (p *Part) writeHeirs(ctx context.Context, batch *collapsed, heirs []heir) error {
	rows := schema.View(p.target.Layout, batch.Rows)
	return p.readAncestors(ctx, batch, heirs, func(row int32, ancestor ancestorValues) error {
		batch.assemble(p.writer.builder(), rows, row, ancestor)
		return p.writer.encodeIfFull()
	})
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
