package modeltest_test

import (
	"testing"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/internal/modeltest"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

func TestMemory(t *testing.T) {
	t.Parallel()
	modeltest.Run(t, func(t *testing.T) func() store.Store { return stores.New(t, nil) })
}

func TestRedis(t *testing.T) {
	t.Parallel()
	server := redistest.Shared(t)
	modeltest.Run(t, func(t *testing.T) func() store.Store { return stores.New(t, server) })
}
