package main

// The goals of the four headline works, in times their floors.
const copyGoal, updateGoal, insertGoal, tinyGoal = 1.6, 2.4, 1.9, 2.3

const memoryGoal = 256 << 20

// orders is the four headline works, in order on one table.
func orders(s *scene) {
	t, rows := ordersTable(), s.openOrders()
	tarn, copied := s.copyAgainstFloor(t, rows, copyGoal)
	s.report(result{
		work: "copy, tarn's CPU for a million rows", figure: copied.cpu.Seconds() * 1e6 / float64(rows), goal: 1, unit: " s",
	})

	churn, changes := t.churn(rows)
	s.streamAgainstFloor("updates and deletes", tarn, changes, updateGoal, churn...)

	inserted, singles := s.inserts(1_000_000), s.scaled(200_000)
	s.streamAgainstFloor("inserts", tarn, inserted, insertGoal, t.insert(rows, inserted, insertsEach))
	s.streamAgainstFloor("one-row transactions", tarn, singles, tinyGoal, t.insert(rows+inserted, singles, 1))
	s.check(tarn, t)
}

// insertsEach is how many inserts make a transaction.
const insertsEach = 1000

func (s *scene) inserts(rows int) int { return max(s.scaled(rows)/insertsEach, 1) * insertsEach }
