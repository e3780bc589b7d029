package main

import "fmt"

// toast measures scattered updates that leave a large value unchanged, which tarn must then read from the lake.
func toast(s *scene) {
	rows := s.scaled(100_000)
	sizes := []int{rows / 100, rows / 20} // together too few for a compaction
	measure := func(name, generate, mode string) []usage {
		t := table{files: []string{"toast"}, name: name, generate: generate}
		s.open(t.load(rows)...)
		tarn := s.pipeline("TABLES=public."+name, "MODE="+mode)
		s.sync(tarn, rows)
		few := s.median(func(attempt int) usage { return s.round(tarn, t, rows, sizes[0], attempt) })
		many := s.round(tarn, t, rows, sizes[1], -1)
		s.check(tarn, t)
		return []usage{few, many}
	}
	without, with := measure("titles", "title_rows", "mirror"), measure("documents", "document_rows", "mirror")
	for i, updates := range sizes {
		work := fmt.Sprintf("%s updates of %s rows", count(updates), count(rows))
		s.report(ratio(work, with[i], baseline{"without the value", without[i].wall}, 3).within(memoryLimit))
	}
	both := measure("documents", "document_rows", "both")
	work := fmt.Sprintf("--mode both, %s updates", count(sizes[1]))
	s.report(ratio(work, both[1], baseline{"the mirror alone", with[1].wall}, bothGoal).within(memoryLimit))
}
