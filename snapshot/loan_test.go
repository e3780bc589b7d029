package snapshot

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/fault"
	"tarn/internal/pgtest"
	"tarn/source"
)

func TestALoanIsGoodOnlyForItsSnapshotAndWhileThatIsHeld(t *testing.T) {
	db := pgtest.New(t).Database(t)
	reader := NewReader(source.Source{URL: db.URL}, Options{Workers: 1})
	lend := func() (*Snapshot, Loan) {
		held, err := reader.Take(t.Context())
		require.NoError(t, err)
		t.Cleanup(held.Close)
		loan, err := held.Lend(t.Context())
		require.NoError(t, err)
		return held, loan
	}
	borrow := func(loan Loan) error {
		borrowed, err := reader.Borrow(t.Context(), loan)
		if err == nil {
			borrowed.Close()
		}
		return err
	}
	held, loan := lend()
	db.Exec("CREATE TABLE later ()")
	_, other := lend()
	require.NoError(t, borrow(loan))

	reused, elsewhere, malformed := loan, loan, loan
	reused.Name, elsewhere.System, malformed.Name = other.Name, "1", "it's"
	require.ErrorIs(t, borrow(reused), ErrGone)
	require.Equal(t, fault.Usage, fault.ClassOf(borrow(elsewhere)))
	require.ErrorContains(t, borrow(malformed), "not the name of a snapshot")

	require.NoError(t, held.Recall(t.Context()))
	require.Eventually(t, func() bool { return errors.Is(borrow(loan), ErrGone) }, time.Minute, 10*time.Millisecond)
}
