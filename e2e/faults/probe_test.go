package faults

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"tarn/fault"
	"tarn/pipeline"
	"tarn/source"
	"tarn/store"
)

// carelessStore ignores the condition of a write.
type carelessStore struct{ store.Store }

func (s carelessStore) Create(ctx context.Context, key string, data []byte) error {
	return store.PutBytes(ctx, s.Store, key, data)
}

func TestAStoreThatComesToIgnoreConditionsGetsNoCommit(t *testing.T) {
	p := suite.New(t)
	p.Exec(tables)
	p.Sync()
	lake, err := store.Open(t.Context(), p.Lake)
	require.NoError(t, err)
	hint := func() string {
		version, err := lake.Get(t.Context(), "public/papers/metadata/version-hint.text")
		require.NoError(t, err)
		return string(version)
	}
	before := hint()
	p.Exec(writes)
	config := pipeline.Config{Source: source.Source{URL: p.Source}, Slot: p.Slot, CacheDir: p.CacheDir}
	careless, err := pipeline.NewWithStore(t.Context(), config, carelessStore{lake})
	require.NoError(t, err)
	for _, err := range []error{errorOf(careless.SyncOnce(t.Context())), careless.Sync(t.Context())} {
		require.ErrorContains(t, err, "ignores conditional writes")
		require.Equal(t, fault.Operator, fault.ClassOf(err))
	}
	require.Equal(t, before, hint())
}
