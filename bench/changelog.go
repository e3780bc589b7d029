package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// bothGoal is how many times the mirror alone --mode both may take.
const bothGoal = 1.5

// changelog has two pipelines take the same rows, one of them with --mode both, and then reads the log.
func changelog(s *scene) {
	t, rows := ordersTable(), s.openOrders()
	mirror, both := s.pipeline(), s.pipeline("MODE=both")
	logged := 0
	compare := func(work string, rows int) usage {
		alone := s.sync(mirror, rows)
		s.report(ratio("--mode both, "+work, s.sync(both, rows), baseline{"the mirror alone", alone.wall}, bothGoal).
			within(memoryLimit))
		logged += rows
		return alone
	}
	copied := compare("copy", rows)
	churn, changes := t.churn(rows)
	s.write(churn...)
	compare("updates and deletes", changes)
	inserted := s.inserts(1_000_000)
	s.write(t.insert(rows, inserted, insertsEach))
	compare("inserts", inserted)
	s.checkVersions(both, t)

	command := both.Command(s.ctx, "changes", "--format=arrow", "public."+t.name)
	read := s.measure(command, logged, func(cmd *exec.Cmd) error { return expectRows(cmd, logged) })
	asMany := time.Duration(float64(copied.wall) * float64(logged) / float64(rows))
	s.report(ratio("changes", read, baseline{"a copy of as many rows", asMany}, commandGoal).within(memoryLimit))
}

// expectRows reads a command's output as an Arrow stream. A truncate may come before the copy's rows.
func expectRows(cmd *exec.Cmd, want int) error {
	cmd.Stderr = os.Stderr
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	rows, err := countRows(output)
	output.Close()
	if err = cmp.Or(err, cmd.Wait()); err == nil && rows != want && rows != want+1 {
		err = fmt.Errorf("the change log has %d rows instead of %d", rows, want)
	}
	return err
}

func countRows(stream io.Reader) (rows int, err error) {
	reader, err := ipc.NewReader(stream)
	if err != nil {
		return 0, err
	}
	defer reader.Release()
	for reader.Next() {
		rows += int(reader.RecordBatch().NumRows())
	}
	return rows, reader.Err()
}
