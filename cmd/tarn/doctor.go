package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"tarn/pipeline/doctor"
)

type doctorCommand struct {
	JSON bool `help:"Print JSON."`
	SQL  bool `help:"Print one script for the tables' owner to run."`
}

func (c *doctorCommand) Run(ctx context.Context, a *app) error {
	diagnosis, err := a.pipeline.Doctor(ctx)
	var printErr error
	switch {
	case diagnosis == nil:
	case c.SQL:
		_, printErr = fmt.Print(diagnosisScript(diagnosis))
	case c.JSON:
		printErr = writeJSON(os.Stdout, diagnosis)
	default:
		_, printErr = fmt.Print(diagnosisText(diagnosis))
	}
	return cmp.Or(printErr, err)
}

func diagnosisText(d *doctor.Diagnosis) string {
	const indent = "\n         "
	var out strings.Builder
	counts := map[doctor.Severity]int{}
	for _, finding := range d.Findings {
		counts[finding.Severity]++
		cause := strings.ReplaceAll(printableLines(finding.Cause), "\n", indent)
		fmt.Fprintf(&out, "%-8s %s: %s", finding.Severity, finding.Check, cause)
		if finding.Fix != "" {
			out.WriteString(indent + "fix: " + printable(finding.Fix))
		}
		out.WriteString("\n")
	}
	if len(d.Passed) > 0 {
		fmt.Fprintf(&out, "%-8s %s\n", "ok", strings.Join(d.Passed, ", "))
	}
	fmt.Fprintf(&out, "\n%s, %s\n",
		count(counts[doctor.SeverityError], "error"), count(counts[doctor.SeverityWarning], "warning"))
	return out.String()
}

// diagnosisScript is one transaction, so that no table is published if the statement that makes that safe has failed.
// What drops something or needs an administrator is only a comment.
func diagnosisScript(d *doctor.Diagnosis) string {
	var statements, comments strings.Builder
	written := map[string]bool{}
	for _, finding := range d.Findings {
		switch {
		case finding.ForOwner && !written[finding.SQL]:
			written[finding.SQL] = true
			fmt.Fprintf(&statements, "-- %s\n%s;\n", printable(finding.Cause), finding.SQL)
		case !finding.ForOwner && finding.Severity != doctor.SeverityInfo:
			fmt.Fprintf(&comments, "-- %s: %s\n", finding.Severity, printable(finding.Cause))
			if finding.Fix != "" {
				fmt.Fprintf(&comments, "--   fix: %s\n", printable(finding.Fix))
			}
		}
	}
	script := "-- The tables' owner has nothing to run.\n"
	if statements.Len() > 0 {
		script = "BEGIN;\n-- Fail, to be run again, rather than make the application queue behind a lock.\n" +
			"SET LOCAL lock_timeout = '1s';\n" + statements.String() + "COMMIT;\n"
	}
	if comments.Len() > 0 {
		script += "\n-- Also found:\n" + comments.String()
	}
	return script
}
