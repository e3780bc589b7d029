package pipeline

import (
	"context"
	"fmt"

	"tarn/manifests"
	"tarn/source"
)

// neighbours are the other pipelines of a lake, as seen from one source.
type neighbours struct {
	lake     *manifests.Lake
	identity source.Identity
	slot     func(ctx context.Context, name string) (*source.Slot, error)
}

func (l *leader) neighbours() neighbours { return neighbours{l.lake, l.identity, l.watcher.slot} }

// takenTables finds those of an inventory's tables that one of them keeps.
func (n neighbours) takenTables(ctx context.Context, inventory *source.Inventory) ([]source.Problem, error) {
	others, err := n.lake.Slots(ctx)
	if err != nil {
		return nil, err
	}
	var problems []source.Problem
	for _, other := range others {
		kept, err := n.tablesKeptBy(ctx, other)
		if err != nil {
			return nil, err
		}
		for _, table := range inventory.Tables {
			if kept[lakeName(&table)] {
				problems = append(problems, takenBy(other, table.Name))
			}
		}
	}
	return problems, nil
}

// tablesKeptBy returns the tables of another pipeline. One whose slot has been dropped from this very database is
// over, and keeps none.
func (n neighbours) tablesKeptBy(ctx context.Context, slot string) (map[manifests.Name]bool, error) {
	checkpoint, err := n.lake.Checkpoints(slot).Latest(ctx)
	if err != nil || checkpoint == nil {
		return nil, err
	}
	if n.identity.SystemID == checkpoint.SystemID && n.identity.Database == checkpoint.Database {
		if alive, err := n.slot(ctx, slot); alive == nil {
			return nil, err
		}
	}
	kept := map[manifests.Name]bool{}
	for _, entry := range checkpoint.Tables {
		kept[entry.Lake] = kept[entry.Lake] || entry.State != Gone && (entry.State != Blocked || entry.Exists())
	}
	return kept, nil
}

func takenBy(slot string, table source.Name) source.Problem {
	return source.Problem{
		Cause: fmt.Sprintf("%s in the lake belongs to the pipeline of slot %s", table, slot),
		Fix: fmt.Sprintf("leave it out with --exclude, give it another namespace or lake, "+
			"or end that pipeline with `tarn teardown --slot %s`", slot),
	}
}
