package ingest

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/fuzztest"
)

// FuzzSpool writes over a spool's file, or cuts it. What comes back must be what went in, or an error.
func FuzzSpool(f *testing.F) {
	f.Add([]byte("a message"), []byte{0xff}, uint8(3), false)
	f.Add([]byte{}, []byte{}, uint8(20), true)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, message, damage []byte, at uint8, cut bool) {
		s := newSpool(dir)
		defer s.close()
		require.NoError(t, errors.Join(s.add(message), s.pause(), s.add(message), s.pause()))
		_, err := s.file.WriteAt(damage, int64(at))
		if require.NoError(t, err); cut {
			require.NoError(t, s.file.Truncate(int64(at)))
		}
		fuzztest.Bounded(t, len(message), func() {
			for range 2 {
				block, err := s.next()
				if err != nil {
					require.NotErrorIs(t, err, io.EOF)
					return
				}
				require.Equal(t, string(message), string(block[4:]))
			}
		})
	})
}

func FuzzFraming(f *testing.F) {
	f.Add(append(keepalive(90), 'd', 0x40, 0, 0, 0))
	f.Add([]byte{'d', 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, next, _ := wholeMessages(data)
		require.LessOrEqual(t, next, maxMessage)
		for c := (cursor{data: data[:whole]}); len(c.data) > 0; {
			c.frame()
			require.NoError(t, c.err())
		}
	})
}
