package filestore_test

import (
	"errors"
	"testing"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/modeltest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) store.Store { return open(t, newPath(t), filestore.Config{}) })
}

func TestModel(t *testing.T) {
	t.Parallel()
	modeltest.RunWithRestarts(t, func(t *testing.T) func() store.Store {
		path := newPath(t)
		var current *filestore.Store
		return func() store.Store {
			s, err := filestore.Open(path, filestore.Config{Secret: []byte("secret")})
			if errors.Is(err, filestore.ErrInUse) {
				return current // The replicas are limiters in one process.
			}
			check(t, err)
			t.Cleanup(func() { check(t, s.Close()) })
			current = s
			return s
		}
	})
}
