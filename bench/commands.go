package main

// commandGoal is how many copies of the same rows verify, compact and changes may each take.
const commandGoal = 2

// commands measures verify and compact on a table whose every file has lost rows.
func commands(s *scene) {
	t, rows := ordersTable(), s.openOrders()
	tarn := s.pipeline()
	copied := baseline{"the copy", s.sync(tarn, rows).wall}
	churn, changes := t.churn(rows)
	s.write(churn...)
	s.sync(tarn, changes)
	for _, command := range []string{"verify", "compact"} {
		s.report(ratio(command, s.run(tarn, rows, command), copied, commandGoal).within(memoryLimit))
	}
	s.checkVersions(tarn, t)
}
