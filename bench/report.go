package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
)

func headings() []any {
	return []any{
		"Work", "Figure", "Goal", "Result", "Rows", "Time", "tarn's CPU", "Peak memory", "Server CPU a row", "Against",
	}
}

func (r result) cells() []any {
	var rows, wall, cpu, memory, server string
	if r.wall > 0 {
		wall, cpu = fmt.Sprintf("%.2f s", r.wall.Seconds()), fmt.Sprintf("%.2f s", r.cpu.Seconds())
		memory = fmt.Sprintf("%d MiB", r.peakMemory>>20)
	}
	if r.rows > 0 {
		rows = count(r.rows)
	}
	if r.rows > roundUpdates && r.serverCPU > 0 { // on fewer rows it is that of connecting
		server = fmt.Sprintf("%.1f µs", r.serverCPU.Seconds()*1e6/float64(r.rows))
	}
	return []any{r.name(), r.figureText(), r.goalText(), r.verdict(), rows, wall, cpu, memory, server, r.note}
}

// report prints a result at once, and keeps it for the files.
func (s *scene) report(r result) {
	const line = "%-48s %8s %6s %-12s %10s %8s %10s %11s %16s  %s\n"
	if s.err != nil {
		return
	}
	if len(s.results) == 0 {
		fmt.Printf(line, headings()...)
	}
	r.suite = s.suite
	s.results = append(s.results, r)
	fmt.Printf(line, r.cells()...)
}

func (r *rig) writeReports() error {
	setting := fmt.Sprintf("PostgreSQL %d and SeaweedFS on loopback, %s/%s, %d cores, scale %v",
		r.postgres.Major(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), r.scale)
	err := os.WriteFile(r.markdown, []byte(markdown(setting, r.results)), 0o600)
	if r.chart != "" {
		err = errors.Join(err, os.WriteFile(r.chart, []byte(chart(setting, r.results)), 0o600))
	}
	return err
}

func markdown(setting string, results []result) string {
	var out strings.Builder
	line := strings.Repeat("| %s ", len(headings())) + "|\n"
	out.WriteString(setting + ".\n\n")
	fmt.Fprintf(&out, line, headings()...)
	out.WriteString(strings.ReplaceAll(line, " %s ", "---"))
	for _, r := range results {
		fmt.Fprintf(&out, line, r.cells()...)
	}
	return out.String()
}
