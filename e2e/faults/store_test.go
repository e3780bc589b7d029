package faults

import (
	"context"
	"io"
	"iter"

	"tarn/store"
)

// faultyStore puts its calls through a strike.
type faultyStore struct {
	store.Store
	strike *strike
}

func (s *faultyStore) do(method, key string, call func() error) error {
	return s.strike.do(toStore, method+" "+key, call)
}

func (s *faultyStore) Get(ctx context.Context, key string) (data []byte, err error) {
	err = s.do("Get", key, func() error { data, err = s.Store.Get(ctx, key); return err })
	return data, err
}

func (s *faultyStore) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return s.do("ReadAt", key, func() error { return s.Store.ReadAt(ctx, key, p, offset) })
}

func (s *faultyStore) Size(ctx context.Context, key string) (size int64, err error) {
	err = s.do("Size", key, func() error { size, err = s.Store.Size(ctx, key); return err })
	return size, err
}

func (s *faultyStore) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return s.do("Put", key, func() error { return s.Store.Put(ctx, key, body) })
}

func (s *faultyStore) Create(ctx context.Context, key string, data []byte) error {
	return s.do("Create", key, func() error { return s.Store.Create(ctx, key, data) })
}

func (s *faultyStore) Delete(ctx context.Context, key string) error {
	return s.do("Delete", key, func() error { return s.Store.Delete(ctx, key) })
}

func (s *faultyStore) List(ctx context.Context, folder string) iter.Seq2[store.Object, error] {
	if err := s.do("List", folder, func() error { return nil }); err != nil {
		return func(yield func(store.Object, error) bool) { yield(store.Object{}, err) }
	}
	return s.Store.List(ctx, folder)
}
