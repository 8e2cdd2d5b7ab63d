// Package remotestore makes a store of a [driver.Driver].
//
// No request waits for the server longer than [Config.Timeout], and no decision is sent
// twice. Requests that arrive while earlier calls are out share the next call. Once a
// server fails, a circuit breaker stops requests from waiting for it, and each rule's
// OnStoreError applies until it is back. What was decided meanwhile is then written back.
//
// Use redisstore or pgstore; import this package only to write another store.
package remotestore

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/internal/overridelog"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// Config configures a Store. The zero Config is ready to use.
type Config struct {
	// Name starts the store's errors, and Server is what they call its server.
	Name, Server string

	// Timeout is the longest that a request waits for the server. The default is 200 ms.
	Timeout time.Duration

	// Lease is how long a concurrency slot outlives a replica that dies. The default is 15 s.
	Lease time.Duration

	// Warning is logged when the first limiter uses the store, unless it is "".
	Warning string
}

// A Store is a [store.Store] on a driver. A struct that embeds one works as well.
type Store struct {
	remoteHandle
	logHandle
	remote *remote.Store
}

type (
	remoteHandle = remote.Handle
	logHandle    = overridelog.Handle
)

// New returns a store on d. It connects in the background, so a service can start while the server is down.
func New(d driver.Driver, config Config) *Store {
	s := remote.New(d, remote.Config(config))
	return &Store{remote.NewHandle(s), overridelog.NewHandle(s.Log()), s}
}

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	return s.remote.Apply(ctx, ops, results)
}

// Stats implements [store.Reporter]. It does not wait for a server, but it has any
// that has been silent for a second checked, for the next call to report.
func (s *Store) Stats() store.Stats { return s.remote.Stats() }

// Close gives back the quota that was drawn in advance and not used, writes back what the
// server has missed, stops the store's goroutines, and closes the driver if it has a Close.
//
// It keeps trying to write back for up to ten seconds, and returns an error that says what
// is lost if that is not enough. After Close, every operation fails as in an outage.
func (s *Store) Close() error { return s.remote.Close() }
