package filestore_test

import (
	"errors"
	"flag"
	"testing"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/bulk"
	"github.com/sluice/sluice/internal/modeltest"
)

func TestMain(m *testing.M) {
	// The run without the race detector plays all of the model's scenarios.
	if bulk.Size(false, true) {
		if err := flag.Set("model.seeds", "5"); err != nil {
			panic(err)
		}
	}
	m.Run()
}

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
