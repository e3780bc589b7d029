package sink

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/schema"
	"tarn/sink/datafile"
)

// findNames notes the files of a change log that name unchanged columns, if the change frees a name. Lists have no
// statistics, so it reads that one column.
func (p *Part) findNames(ctx context.Context, change *conversion) error {
	i := slices.IndexFunc(change.read, func(f schema.Field) bool { return f.Name == schema.UnchangedName })
	if i < 0 || !change.nameFreed {
		return nil
	}
	change.naming = map[*dataFile]bool{}
	for _, f := range p.files {
		file, err := p.sink.openData(ctx, f)
		if err != nil {
			return err
		}
		selection := datafile.Selection{Layout: change.read[i : i+1], Rows: file.All(), SkipLSN: true}
		err = file.Read(ctx, selection, func(record arrow.RecordBatch) error {
			if names := record.Column(0); names.NullN() < names.Len() {
				return errFound
			}
			return nil
		})
		if change.naming[f] = errors.Is(err, errFound); err != nil && !change.naming[f] {
			return err
		}
	}
	return nil
}

// rename gives a column of out one row's list of unchanged columns, by their new names and less those that are gone.
func (c conversion) rename(out *schema.Builder, column int, from arrow.Array, row int) error {
	lists := from.(*array.List)
	names := lists.ListValues().(*array.String)
	var quoted []string
	for i, end := lists.ValueOffsets(row); i < end; i++ {
		if name, kept := c.names[names.Value(int(i))]; kept {
			quoted = append(quoted, schema.QuoteElement(name))
		}
	}
	if quoted == nil {
		out.Null(column)
		return nil
	}
	return out.Text(column, []byte("{"+strings.Join(quoted, ",")+"}"))
}
