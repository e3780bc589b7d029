package wal_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/wal"
)

func FuzzLSN(f *testing.F) {
	for _, seed := range []string{"16/B374D848", "0/0", "ffffffff/FFFFFFFF", "1/100000000", "/", "1/2/3", "+1/-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if lsn, err := wal.ParseLSN(text); err == nil {
			require.Regexp(t, `^[[:xdigit:]]+/[[:xdigit:]]+$`, text)
			again, err := wal.ParseLSN(lsn.String())
			require.NoError(t, err)
			require.Equal(t, lsn, again)
		}
	})
}
