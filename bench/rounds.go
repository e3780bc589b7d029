package main

import (
	"fmt"
	"os"

	"tarn/internal/blackbox"
)

const (
	roundUpdates = 1000
	memoryLimit  = 512 << 20 // the default of --memory
)

// rounds measures small rounds on the usual table and on one of ten times its rows.
func rounds(s *scene) {
	t, rows := ordersTable(), s.openOrders()
	small := s.coldAndWarm(t, rows)

	// Repeating the rows under new keys, and indexing afterwards, takes a third of the time of generating them.
	s.openOrders()
	s.write("ALTER TABLE orders DROP CONSTRAINT orders_pkey", fmt.Sprintf(`
		INSERT INTO orders SELECT id + %[1]d * n, customer_id, public_id, status, channel, quantity, price, tax, weight,
			gift, ship_on, created_at, updated_at, email, note, attrs
		FROM generate_series(1::bigint, 9) n, LATERAL (SELECT * FROM orders WHERE n > 0 OFFSET 0) o`, rows),
		"ALTER TABLE orders ADD PRIMARY KEY (id)", "ANALYZE orders")
	large := s.coldAndWarm(t, 10*rows)

	work := fmt.Sprintf("warm round on %s rows", count(10*rows))
	s.report(ratio(work, large, baseline{"on a tenth of the rows", small.wall}, 2).within(memoryLimit))
}

// coldAndWarm copies a table and reports its first round. It returns a later one.
func (s *scene) coldAndWarm(t table, rows int) usage {
	tarn := s.pipeline()
	s.coldRound(tarn, t, s.sync(tarn, rows))
	defer s.checkVersions(tarn, t)
	return s.median(func(attempt int) usage { return s.round(tarn, t, rows, roundUpdates, attempt) })
}

func (s *scene) coldRound(tarn blackbox.Tarn, t table, copied usage) {
	s.emptyCache(tarn)
	cold := s.round(tarn, t, copied.rows, roundUpdates, -1)
	work := fmt.Sprintf("cold round on %s rows", count(copied.rows))
	s.report(ratio(work, cold, baseline{"the copy", copied.wall}, 0.25).within(memoryLimit))
}

// round measures a sync of random updates. Each attempt picks other rows.
func (s *scene) round(tarn blackbox.Tarn, t table, rows, updates, attempt int) usage {
	s.write(t.update(rows, updates, 100+attempt))
	return s.sync(tarn, updates)
}

func (s *scene) emptyCache(tarn blackbox.Tarn) {
	s.step(func() error { return os.RemoveAll(tarn.CacheDir) })
}
