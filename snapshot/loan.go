package snapshot

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"tarn/fault"
	"tarn/source"
	"tarn/wal"
)

// ErrGone means that whoever lent a snapshot has let go of it.
var ErrGone = errors.New("the snapshot is gone")

// Loan lets another process read under a Snapshot, for as long as that is held. It grants no right and holds no secret.
type Loan struct {
	System   string  `json:"system"`
	Database string  `json:"database"`
	Name     string  `json:"name"`
	LSN      wal.LSN `json:"lsn"`
	// Digest tells the snapshot from another of the same name, which the server can give out again after a restart.
	Digest string `json:"digest"`
}

const (
	identityColumns = "(SELECT system_identifier::text FROM pg_control_system()), current_database()::text"
	digestColumn    = "encode(sha256((pg_postmaster_start_time() || ' ' || pg_current_snapshot())::bytea), 'hex')"
	// A role may always end its own sessions.
	recallQuery = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE application_name = $1 AND usename = current_user AND ($2::oid[] IS NULL OR pid::oid = ANY ($2))`
)

// borrowerName is the application_name of a connection while it is inside a borrowed snapshot.
func (s *Snapshot) borrowerName() string { return "tarn worker " + s.name }

// Lend must be called before Watch, and Recall when the loan is over.
func (s *Snapshot) Lend(ctx context.Context) (Loan, error) {
	s.lent = true
	loan := Loan{Name: s.name, LSN: s.LSN}
	err := s.holder.QueryRow(ctx, "SELECT "+identityColumns+", "+digestColumn).
		Scan(&loan.System, &loan.Database, &loan.Digest)
	if err != nil {
		return loan, fmt.Errorf("lend the snapshot: %w", source.Classify(err))
	}
	return loan, nil
}

// Recall lets go of the snapshot and ends the sessions that are still inside it. A borrower that is frozen would
// otherwise hold back vacuum for as long as it stays so. It must not be called during Watch.
func (s *Snapshot) Recall(ctx context.Context) error {
	s.holder.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	conn, err := s.reader.source.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Exec(ctx, recallQuery, s.borrowerName(), nil)
	return err
}

// Borrow joins a snapshot that another process holds. Each read imports it anew, so nothing here keeps it alive.
func (r *Reader) Borrow(ctx context.Context, loan Loan) (*Snapshot, error) {
	if !regexp.MustCompile(`^[0-9A-F-]{1,40}$`).MatchString(loan.Name) {
		return nil, fault.Operator.Errorf("%q is not the name of a snapshot", loan.Name)
	}
	watcher, err := r.source.Connect(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{
		LSN: loan.LSN, reader: r, name: loan.Name, borrowed: &loan, holder: watcher,
		reading: map[uint32]context.CancelCauseFunc{},
	}
	if err := s.tryLoan(ctx); err != nil {
		watcher.Close()
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) tryLoan(ctx context.Context) error {
	var system, database string
	if err := s.holder.QueryRow(ctx, "SELECT "+identityColumns).Scan(&system, &database); err != nil {
		return fmt.Errorf("identify the source: %w", source.Classify(err))
	}
	if loan := s.borrowed; system != loan.System || database != loan.Database {
		return fault.Usage.Errorf("the copy is of database %q on system %s, but --source leads to database %q on "+
			"system %s: give the workers the coordinator's --source", loan.Database, loan.System, database, system)
	}
	if err := s.enter(ctx, s.holder); err != nil {
		return err
	}
	return s.holder.PgConn().Exec(ctx, "COMMIT").Close()
}

// enter starts a transaction that sees what the snapshot sees.
func (s *Snapshot) enter(ctx context.Context, conn *source.Conn) error {
	err := importSnapshot(ctx, conn, s.name)
	if s.borrowed == nil {
		return err
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case "22023", "42704", "55000": // no such snapshot, as older and newer servers say it, or its holder has ended
			return ErrGone
		}
	}
	if err != nil {
		return err
	}
	var digest string
	err = conn.QueryRow(ctx, "SELECT "+digestColumn+", set_config('application_name', $1, true)", s.borrowerName()).
		Scan(&digest, nil)
	if err == nil && digest != s.borrowed.Digest {
		return ErrGone
	}
	return err
}

// evict ends those of the blockers that are borrowers. They give way by themselves too, unless they are frozen.
func (s *Snapshot) evict(ctx context.Context, blockers []uint32) error {
	if !s.lent || len(blockers) == 0 {
		return nil
	}
	// A transaction sees the sessions as they were when it first looked.
	if _, err := s.holder.Exec(ctx, "SELECT pg_stat_clear_snapshot()"); err != nil {
		return err
	}
	_, err := s.holder.Exec(ctx, recallQuery, s.borrowerName(), blockers)
	return err
}
