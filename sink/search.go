package sink

import (
	"context"
	"os"

	"golang.org/x/sync/errgroup"

	"tarn/sink/keyindex"
)

// parallelFiles is how many files of a Part are worked on at once, memory allowing.
const parallelFiles = 16

// offer proposes a live row to an entry with its key. If the entry is done with, it is settled; if it has used the row
// up, the row is taken, and otherwise goes on to the key's next entry.
type offer func(entry keyindex.Entry, f *dataFile, position uint32) (settled, taken bool)

// search offers the live rows of the files, oldest first, to the sorted entries. It returns those that are not
// settled, in the same array.
func (p *Part) search(
	ctx context.Context, files []*dataFile, wanted []keyindex.Entry, try offer,
) ([]keyindex.Entry, error) {
	s := p.newSearcher(wanted, try)
	for len(files) > 0 && len(s.wanted) > 0 {
		var wave []*dataFile
		for ; len(files) > 0 && len(wave) < parallelFiles; files = files[1:] {
			if p.coder.mayHold(files[0].File, s.wanted) {
				wave = append(wave, files[0])
			}
		}
		if err := s.searchWave(ctx, wave); err != nil {
			return nil, err
		}
		if err := p.limitBitmaps(ctx); err != nil {
			return nil, err
		}
	}
	s.compact()
	return s.wanted, nil
}

type searcher struct {
	part    *Part
	try     offer
	wanted  []keyindex.Entry
	settled []uint32 // at the first entry of each key: how many of the key's entries are settled
	total   int      // the sum of those
}

func (p *Part) newSearcher(wanted []keyindex.Entry, try offer) *searcher {
	return &searcher{part: p, wanted: wanted, try: try, settled: make([]uint32, len(wanted))}
}

// searchWave gets some files ready in parallel, and then searches them in order.
func (s *searcher) searchWave(ctx context.Context, wave []*dataFile) error {
	indexes := make([]*os.File, len(wave))
	defer func() {
		for _, index := range indexes {
			_ = index.Close()
		}
	}()
	group, groupCtx := errgroup.WithContext(ctx)
	for i, f := range wave {
		group.Go(func() (err error) {
			indexes[i], err = s.part.openIndex(groupCtx, f)
			return err
		})
		group.Go(func() (err error) {
			f.deleted, err = s.part.sink.readDeletes(groupCtx, f)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, f := range wave {
		visit := func(first int, position uint32) { s.visit(first, f, position) }
		if err := s.part.find(ctx, f, indexes[i], s.wanted, visit); err != nil {
			return err
		}
		if s.total > len(s.wanted)/8 {
			s.compact()
		}
	}
	return nil
}

func (s *searcher) visit(first int, f *dataFile, position uint32) {
	if f.deleted.Contains(position) {
		return
	}
	key := s.wanted[first].Key
	for i := first + int(s.settled[first]); i < len(s.wanted) && s.wanted[i].Key == key; i++ {
		settled, taken := s.try(s.wanted[i], f, position)
		if settled {
			s.settled[first]++
			s.total++
		}
		if taken || !settled {
			return
		}
	}
}

func (s *searcher) compact() {
	left := s.wanted[:0]
	for i := 0; i < len(s.wanted); {
		if s.settled[i] > 0 {
			i += int(s.settled[i])
			continue
		}
		left = append(left, s.wanted[i])
		i++
	}
	s.wanted, s.settled, s.total = left, s.settled[:len(left)], 0
	clear(s.settled)
}
