// Package pgstore keeps counters, bans and overrides in PostgreSQL, so that a service's
// replicas share them and they outlive a deploy. It makes its own tables, removes the rows
// that have expired, and works through PgBouncer's transaction mode.
//
// No request waits for PostgreSQL longer than [Config.Timeout], and no decision is made
// twice. Requests that arrive while a transaction is out share the next one. Once the database
// fails, requests stop waiting for it, and each rule's OnStoreError applies until it is
// back. What was decided meanwhile is then written back.
package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/remotestore"
	"github.com/sluice/sluice/core/strategy"
)

// Config configures a Store. The zero Config is ready to use. Replicas share
// counters only if they have the same Schema, Prefix and Secret.
type Config struct {
	// Prefix starts the name of every table, as in sluice_counters. It is any text
	// of up to 50 bytes. The default is "sluice".
	Prefix string

	// Schema holds the tables, and must exist. By default, the search path chooses it.
	Schema string

	// Timeout is the longest that a request waits for PostgreSQL. The default is 200 ms.
	Timeout time.Duration

	// Secret keys the digests that stand for clients in the tables. Without one,
	// someone who can read the tables can test a guess, such as an address. A Secret
	// also seals clients' names, so that every replica's admin page can show them.
	Secret []byte

	// Lease is how long a concurrency slot outlives a replica that dies. A live
	// replica renews its slots after a third of it. The default is 15 s.
	Lease time.Duration
}

// A Store is a [store.Store] in PostgreSQL.
type Store struct{ *remoteStore }

type remoteStore = remotestore.Store

// New returns a store that connects as pool does, and calls pool's BeforeConnect, AfterConnect
// and BeforeClose. It has two connections of its own, or three if pool may have eight or more.
// So the service keeps its whole pool, and limits hold while that is exhausted.
//
// The store connects in the background, so a service can start while PostgreSQL is down. It
// creates its tables whenever it finds them missing; see [SQL] to create them by hand.
// New panics if pool is nil, or if PostgreSQL cannot take config's Prefix or Schema as a name.
func New(pool *pgxpool.Pool, config Config) *Store {
	if pool == nil {
		panic("pgstore: the pool is nil; pass one from pgxpool.New")
	}
	return newStore(newDriver(pool.Config(), config, nil), config)
}

func newStore(d *pgDriver, config Config) *Store {
	return &Store{remotestore.New(d, remotestore.Config{Name: "pgstore", Server: "PostgreSQL", Timeout: config.Timeout, Lease: config.Lease})}
}

// SQL returns the statements that create the tables of a store with the given config, for
// those who migrate by hand. They change nothing if the tables exist. The store's role
// then needs only SELECT, INSERT, UPDATE and DELETE on them. SQL panics on the names that [New] does.
func SQL(config Config) string { return newTables(config).expand(schemaSQL) }

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	return s.remoteStore.Apply(ctx, ops, results)
}

// Stats implements [store.Reporter]. It does not wait for PostgreSQL, but it has
// a server that has been silent for a second checked, for the next call to report.
func (s *Store) Stats() store.Stats { return s.remoteStore.Stats() }

// Close gives back the quota that was drawn in advance and not used, writes back what PostgreSQL
// has missed, and closes the store's connections. It leaves the pool open.
//
// It keeps trying to write back for up to ten seconds, and returns an error that says
// what is lost if that is not enough. After Close, every operation fails as in an outage.
func (s *Store) Close() error { return s.remoteStore.Close() }
