package main

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tarn/fault"
	"tarn/internal/fuzztest"
)

func FuzzConfigFile(f *testing.F) {
	example, err := os.ReadFile("testdata/tarn.toml")
	require.NoError(f, err)
	f.Add(string(example))
	f.Add("table = [{name = 1, columns = [[]]}, 2]\nmemory = -1\ntables = []")
	f.Fuzz(func(t *testing.T, text string) {
		path := configPath(t, text)
		fuzztest.Bounded(t, len(text), func() {
			if _, _, err := parse([]string{"sync", "--config", path}); err != nil {
				require.Equal(t, fault.Usage, fault.ClassOf(err), err)
			}
		})
	})
}

func FuzzQuantity(f *testing.F) {
	for _, seed := range []string{"1.5GB", "10MiB/s", "2562047h", "7d12h", "never", "8EiB", "1e99B"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var bytes postgresSize
		if bytes.UnmarshalText([]byte(text)) == nil {
			require.GreaterOrEqual(t, bytes, postgresSize(0))
		}
		_, _ = new(rate).UnmarshalText([]byte(text)), new(maxLag).UnmarshalText([]byte(text))
		var alone, longer period
		if alone.UnmarshalText([]byte(text)) == nil && longer.UnmarshalText([]byte("9999d"+text)) == nil {
			require.GreaterOrEqual(t, longer, max(alone, period(9999*24*time.Hour)))
		}
	})
}
