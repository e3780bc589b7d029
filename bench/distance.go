package main

import "time"

// distance has two pipelines take the same rows. Both go through proxies, which take CPU, but only one is delayed.
func distance(s *scene) {
	const toStore, toSource = 30 * time.Millisecond, 5 * time.Millisecond
	const goal = 1 / 0.8 // a rate within 20%
	t, rows := ordersTable(), s.openOrders()
	near, far := s.pipeline(), s.pipeline()
	direct := far
	defer s.proxyStore(&near, 0).Close()
	defer s.proxySource(&near, 0)()
	store := s.proxyStore(&far, toStore)
	defer store.Close()
	defer s.proxySource(&far, toSource)()
	compare := func(work string, rows int, goal float64) {
		without := baseline{"without delay", s.sync(near, rows).wall}
		before := store.requests.Load()
		s.report(ratio(work, s.sync(far, rows), without, goal))
		s.report(result{work: work + ", requests to the store", figure: float64(store.requests.Load() - before)})
	}
	compare("copy", rows, goal)
	inserted := s.inserts(1_000_000)
	s.write(t.insert(rows, inserted, insertsEach))
	compare("inserts", inserted, goal)
	s.write(t.update(rows, roundUpdates, 1))
	compare("cold round", roundUpdates, 0)
	compare("nothing to do", 0, 0)
	s.checkVersions(direct, t)
}
