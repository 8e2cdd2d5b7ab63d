// Package stores runs a test on every kind of store.
package stores

import (
	"crypto/rand"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/redistest"
)

// An Opener returns a store for one more replica. A test's replicas share
// their counters, which start empty.
type Opener func() store.Store

// Each runs test in memory and on a real Redis, in a [testing/synctest] bubble
// that starts at [storetest.Start]. Both stores follow the bubble's clock, so
// time.Sleep moves it at no cost.
func Each(t *testing.T, test func(*testing.T, Opener)) {
	t.Run("memory", func(t *testing.T) { InBubble(t, nil, test) })
	t.Run("redis", func(t *testing.T) { InBubble(t, redistest.Shared(t), test) })
}

// InBubble is one half of Each: on server, or in memory if that is nil.
func InBubble(t *testing.T, server *redistest.Server, test func(*testing.T, Opener)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		test(t, New(t, server))
	})
}

// New returns an opener of an empty store on server, or in memory if that is nil.
// It is for a test that is in a bubble already, whose clock the store follows.
func New(t *testing.T, server *redistest.Server) Opener {
	return opener(t, server, redistest.Clock(time.Now))
}

// EachLive is Each on the real clock, for a test that listens on a socket.
func EachLive(t *testing.T, test func(*testing.T, Opener)) {
	t.Run("memory", func(t *testing.T) { test(t, opener(t, nil, nil)) })
	t.Run("redis", func(t *testing.T) { test(t, opener(t, redistest.Shared(t), nil)) })
}

func opener(t *testing.T, server *redistest.Server, clock redistest.Clock) Opener {
	if server == nil {
		s := memstore.New(memstore.Config{})
		return func() store.Store { return s }
	}
	prefix := rand.Text()
	return func() store.Store {
		client := server.Client(t)
		if clock != nil {
			client.AddHook(clock)
		}
		// A busy machine must not look like an outage.
		s := redisstore.New(client, redisstore.Config{Prefix: prefix, Timeout: 10 * time.Second})
		t.Cleanup(func() {
			if err := s.Close(); err != nil {
				t.Error(err)
			}
		})
		return s
	}
}
