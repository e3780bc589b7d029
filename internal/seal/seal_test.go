package seal_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/internal/seal"
)

func TestTheChecksumIsZlibsOfTheOtherBytes(t *testing.T) {
	data, err := seal.JSON(map[string]int{"a": 1})
	require.NoError(t, err)
	require.Equal(t, `{"checksum":"c8077291","a":1}`, string(data)) //nolint:testifylint // the very bytes count
}

func TestEveryFlippedBitAndEveryCutIsNoticed(t *testing.T) {
	for _, value := range []map[string]string{{}, {"lsn": "0/16B374D8", "tag": `{"checksum":"00000000"}`}} {
		data, err := seal.JSON(value)
		require.NoError(t, err)
		var read map[string]string
		require.NoError(t, seal.ReadJSON(data, &read))
		delete(read, "checksum")
		require.Equal(t, value, read)
		for bit := range 8 * len(data) {
			require.Error(t, seal.CheckJSON(data[:bit/8]))
			data[bit/8] ^= 1 << (bit % 8)
			require.Error(t, seal.CheckJSON(data), "%s", data)
			data[bit/8] ^= 1 << (bit % 8)
		}
	}
}
