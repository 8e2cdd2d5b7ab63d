package redisstore_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/redistest"
)

func TestConformance(t *testing.T) {
	server := redistest.Start(t)
	storetest.Run(t, func(t *testing.T) store.Store {
		client := server.Client(t)
		client.AddHook(redistest.Clock(time.Now))
		s := redisstore.New(client, redisstore.Config{Prefix: rand.Text()})
		t.Cleanup(func() { _ = s.Close() })
		return s
	})
}
