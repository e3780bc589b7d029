package stride_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"tarn/sink/datafile/stride"
)

func numbers(count, width int, next func(i int) uint64) (data []byte) {
	for i := range count {
		data = binary.LittleEndian.AppendUint64(data, next(i))[:(i+1)*width]
	}
	return data
}

func FuzzAnyNumbersComeBack(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed)
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	require.NoError(f, err)
	defer decoder.Close()
	var encoder stride.Encoder
	f.Fuzz(func(t *testing.T, seed uint64) {
		r := rand.New(rand.NewPCG(seed, 0))
		width, size := 4<<r.IntN(2), []int{1024, 1024 + r.IntN(20_000), 128<<10 - 15}[r.IntN(3)]
		count := []int{r.IntN(4), size / width, size/width - r.IntN(100)}[r.IntN(3)]
		base, step, noise, rarity := r.Uint64(), r.Uint64N(3), r.UintN(9)*7, 1<<r.IntN(20)
		data := numbers(count, width, func(i int) uint64 {
			if r.IntN(rarity) == 0 {
				return r.Uint64()
			}
			return base&^0xff + uint64(i)*step + r.Uint64N(1<<noise)
		})
		start := size - len(data)
		data = append(numbers(start, 1, func(int) uint64 { return r.Uint64N(1 << noise) }), data...)
		require.True(t, stride.Takes(len(data)))
		back, err := decoder.DecodeAll(encoder.Append(nil, data, start, width), nil)
		require.NoError(t, err)
		require.Equal(t, data, back)
	})
}

func TestOnlyTheBytesThatChangeTakeRoom(t *testing.T) {
	const count = 8000
	r := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		next  func(i int) uint64
		bytes float64
	}{
		"serial":      {func(i int) uint64 { return 1<<40 + uint64(i) }, 1.1},
		"prices":      {func(int) uint64 { return r.Uint64N(100_000) }, 2.7},
		"each second": {func(i int) uint64 { return 1_767_225_600_000_000 + uint64(i)*1_000_003 }, 4.1},
	} {
		frame := new(stride.Encoder).Append(nil, numbers(count, 8, c.next), 0, 8)
		require.Less(t, float64(len(frame))/count, c.bytes, name)
	}
}
