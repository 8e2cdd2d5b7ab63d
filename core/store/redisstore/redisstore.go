// Package redisstore keeps counters in Redis or Valkey, so that a service's
// replicas share them. It connects as the caller's go-redis client does: to one
// server, Sentinel, Cluster, Ring, or an endpoint with shards behind it.
//
// Whatever the client's options, no request waits for Redis longer than
// [Config.Timeout], and no decision is sent twice. Requests that arrive while
// earlier calls are out share the next call. Once a server fails, requests stop
// waiting for it, and each rule's OnStoreError applies until it is back. What
// was decided meanwhile is then written back, and what a restart or a failover
// has lost is restored.
package redisstore

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/remotestore"
	"github.com/sluice/sluice/core/strategy"
)

// Config configures a Store. The zero Config is ready to use. Replicas share
// counters only if they have the same Prefix and Secret.
type Config struct {
	// Prefix starts every key. The default is "sluice".
	Prefix string

	// Timeout is the longest that a request waits for Redis. The default is 200 ms.
	Timeout time.Duration

	// Secret keys the digests that stand for clients in Redis. Without one,
	// someone who can read Redis can test a guess, such as an address. A Secret also
	// seals clients' names, so that every replica's admin page can show them.
	Secret []byte

	// Lease is how long a concurrency slot outlives a replica that dies. A live
	// replica renews its slots after a third of it. The default is 15 s.
	Lease time.Duration
}

// A Store is a [store.Store] in Redis.
type Store struct{ *remoteStore }

type remoteStore = remotestore.Store

// New returns a store that connects as client does, and calls client's hooks. It has
// connections of its own, to primaries, which it opens in the background. So a service
// can start while Redis is down. New panics if client is nil.
func New(client redis.UniversalClient, config Config) *Store {
	if client == nil {
		panic("redisstore: the client is nil; pass one from redis.NewClient or redis.NewUniversalClient")
	}
	d, warning := newDriver(client, config)
	return &Store{remotestore.New(d, remotestore.Config{
		Name: "redisstore", Server: "Redis", Timeout: config.Timeout, Lease: config.Lease, Warning: warning,
	})}
}

func newDriver(client redis.UniversalClient, config Config) (_ driver.Driver, warning string) {
	d := &redisDriver{namer: newNamer(config.Prefix, config.Secret)}
	d.scripts.get(scriptID{}) // assembling it takes milliseconds, which no request should wait for
	dialer := &dialer{timeout: remote.CallTimeout(config.Timeout)}
	switch known := unwrap(client).(type) {
	case *redis.Client:
		d.topology = newSingle(known, dialer)
	case *redis.ClusterClient:
		d.topology = newCluster(known, dialer)
	case *redis.Ring:
		d.topology = newRing(known, dialer)
	default:
		d.topology = borrowed{client}
		warning = fmt.Sprintf("sluice: a %T hides its servers, so the store has no connections of its own, one circuit breaker for all, "+
			"and may not restore lost data; pass redisstore.New a *redis.Client, *redis.ClusterClient or *redis.Ring", client)
	}
	if sharder, ok := d.topology.(driver.Sharder); ok {
		return shardedDriver{d, sharder}, warning
	}
	return d, warning
}

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	return s.remoteStore.Apply(ctx, ops, results)
}

// Stats implements [store.Reporter]. It does not wait for Redis, but it has any
// server that has been silent for a second checked, for the next call to report.
func (s *Store) Stats() store.Stats { return s.remoteStore.Stats() }

// Close gives back the quota that was drawn in advance and not used, writes back what Redis
// has missed, and closes the store's connections. It leaves the client open.
//
// It keeps trying to write back for up to ten seconds, and returns an error that says
// what is lost if that is not enough. After Close, every operation fails as in an outage.
func (s *Store) Close() error { return s.remoteStore.Close() }
