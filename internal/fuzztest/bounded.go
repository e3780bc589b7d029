// Package fuzztest holds a parser to the rule that its memory follows its input, not a length that the input claims.
package fuzztest

import (
	"runtime/metrics"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	// allowance is for fixed buffers, and for those that a library sizes by a claimed length up to a limit of its own.
	allowance = 96 << 20
	perByte   = 4 << 10
)

// Bounded fails the test if parse allocates out of proportion to an input of this size. Nothing may run beside it.
func Bounded(t testing.TB, size int, parse func()) {
	t.Helper()
	before := allocated()
	parse()
	require.LessOrEqual(t, allocated()-before, uint64(allowance+perByte*size), "bytes allocated for an input of %d", size)
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
