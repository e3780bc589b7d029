package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/jackc/pgx/v5"

	"tarn/internal/pgtest"
	"tarn/internal/s3test"
	"tarn/internal/tools"
)

// rig is the two servers, and what has been measured between them.
type rig struct {
	options
	postgres *pgtest.Cluster
	admin    *pgx.Conn
	s3       *s3test.Server
	python   string

	databases, pipelines int // made so far
	hasOrdersTemplate    bool
	results              []result
}

// start leaves it to stop to clean up after a failure.
func (r *rig) start(ctx context.Context) (err error) {
	if r.binary, err = exec.LookPath(r.binary); err != nil {
		return fmt.Errorf("%w: run `make build`", err)
	}
	if r.python, err = tools.Python(); err != nil {
		return err
	}
	if r.s3, err = s3test.Start(); err != nil {
		return err
	}
	// A vacuum or a checkpoint in the middle of a measurement would take a core from one side only.
	r.postgres, err = pgtest.Start("shared_buffers=2GB", "autovacuum=off", "max_wal_size=16GB", "checkpoint_timeout=1h",
		"maintenance_work_mem=1GB", "max_locks_per_transaction=256")
	if err != nil {
		return err
	}
	r.admin, err = r.connect(ctx, "postgres")
	return err
}

func (r *rig) connect(ctx context.Context, database string) (*pgx.Conn, error) {
	return pgx.Connect(ctx, r.postgres.URL(database, "postgres"))
}

func (r *rig) stop() (err error) {
	if r.admin != nil {
		r.admin.Close(context.Background())
	}
	if r.postgres != nil {
		err = errors.Join(err, r.postgres.Stop())
	}
	if r.s3 != nil {
		err = errors.Join(err, r.s3.Stop())
	}
	return err
}

// scaled applies -scale to a number of rows. The result fills whole transactions.
func (r *rig) scaled(rows int) int { return max(int(float64(rows)*r.scale)/100, 1) * 100 }

func execute(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	for _, sql := range statements {
		if _, err := conn.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}
