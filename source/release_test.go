package source

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReleaseThatLosesChangesIsRefused(t *testing.T) {
	for _, old := range []release{{14, 17}, {15, 12}, {16, 8}, {17, 4}} {
		next := release{old.major, old.minor + 1}
		server := &Server{Major: old.major, Minor: old.minor}
		require.Contains(t, Explain(server.Problems(Needs{}), ""), "update the server to "+next.String())
		require.Empty(t, next.problems())
		require.Len(t, next.cautions(), 1)
	}
	require.Empty(t, release{18, 0}.problems())
	require.Empty(t, release{18, 0}.cautions())
}
