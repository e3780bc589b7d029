package main

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"

	"tarn/internal/blackbox"
)

//go:embed check.py
var checkScript string

// check fails unless Polars finds in the lake what PostgreSQL has in the table: in these columns, or else in all.
func (s *scene) check(tarn blackbox.Tarn, t table, columns ...string) {
	s.step(func() error {
		live, err := tarn.LiveTables(s.ctx)
		if err != nil {
			return err
		}
		entry, ok := live["public."+t.name]
		if !ok {
			return fmt.Errorf("%s is not live", t.name)
		}
		args := []string{
			"-I", "-c", checkScript, s.postgres.Bin("psql"), tarn.Source, entry.Schema, entry.Table, entry.MetadataLocation,
		}
		cmd := exec.CommandContext(s.ctx, s.python, append(args, columns...)...)
		cmd.Env = append(os.Environ(), s.s3.Env()...)
		_, err = blackbox.Output(cmd)
		return err
	})
}

// checkVersions is a check of which version of which row the lake has, where all columns would take too long.
func (s *scene) checkVersions(tarn blackbox.Tarn, t table) { s.check(tarn, t, "id", "quantity") }
