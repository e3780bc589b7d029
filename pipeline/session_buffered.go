package pipeline

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
)

// holder keeps rows in memory between batches: a part's rows, or a change log's.
type holder interface {
	Buffered() int64
	Shed(ctx context.Context) error
}

// buffered bounds the memory of all holders. It belongs to the queue, whose commits call forget side by side.
type buffered struct {
	limit, total int64
	holders      map[holder]holding
	forgetting   sync.Mutex
}

type holding struct {
	table *table
	size  int64
}

func (b *buffered) forget(h holder) {
	b.forgetting.Lock()
	defer b.forgetting.Unlock()
	b.total -= b.holders[h].size
	delete(b.holders, h)
}

func (b *buffered) measure(t *table, h holder) {
	if b.forget(h); b.holders == nil {
		b.holders = map[holder]holding{}
	}
	b.holders[h] = holding{t, h.Buffered()}
	b.total += b.holders[h].size
}

// reset is for when everything has been flushed.
func (b *buffered) reset() {
	clear(b.holders)
	b.total = 0
}

// limitBuffered measures what a part has just fed, and has the largest shed their memory if there is too much.
func (s *session) limitBuffered(ctx context.Context, p *part) error {
	b, t := &s.buffered, p.table
	if t.failed() {
		return nil
	}
	if p.rows != nil {
		b.measure(t, p.rows)
	}
	if t.log.writes() {
		b.measure(t, t.log.rows)
	}
	if b.total <= b.limit {
		return nil
	}
	for _, largest := range slices.SortedFunc(maps.Keys(b.holders), func(x, y holder) int {
		return cmp.Compare(b.holders[y].size, b.holders[x].size)
	}) {
		owner := b.holders[largest].table
		b.forget(largest)
		if err := s.workOn(ctx, owner, largest.Shed); err != nil || b.total <= b.limit/2 {
			return err
		}
	}
	return nil
}
