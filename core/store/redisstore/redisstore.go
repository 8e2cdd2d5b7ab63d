// Package redisstore keeps counters in Redis or Valkey, so that a service's
// replicas share them. It works through the caller's own go-redis client: one
// server, Sentinel, Cluster, Ring, or an endpoint with shards behind it.
//
// Whatever the client's options, no request waits for Redis longer than
// [Config.Timeout], and no decision is sent twice. Requests that arrive while
// earlier calls are out share the next call. Once a server fails, requests stop
// waiting for it, and each rule's OnStoreError applies until it is back. What
// was decided meanwhile is then written back.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store"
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
	// someone who can read Redis can test a guess, such as an address.
	Secret []byte

	// Lease is how long a concurrency slot outlives a replica that dies. A live
	// replica renews its slots after a third of it. The default is 15 s.
	Lease time.Duration
}

const (
	defaultTimeout = 200 * time.Millisecond
	defaultLease   = 15 * time.Second

	// closeWait is how long Close tries to write back. It also bounds the wait for
	// calls that are out, where a client has no read timeout.
	closeWait = 10 * time.Second
)

var (
	errTimeout    = errors.New("redisstore: Redis did not answer in time")
	errOverloaded = errors.New("redisstore: too many requests are waiting for Redis")
	errClosed     = errors.New("redisstore: the store is closed")
)

// A Store is a [store.Store] in Redis.
type Store struct {
	client  redis.UniversalClient
	timeout time.Duration
	lease   time.Duration
	names   namer
	router  router
	meter   meter
	jobs    sync.Pool
	writer  writer
	board   board
	stalls  stalls

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	mu      sync.Mutex // orders spawn and Close
	running sync.WaitGroup
}

// New returns a store on client, which stays the caller's. It connects in
// the background, so a service can start while Redis is down. It panics if client is nil.
func New(client redis.UniversalClient, config Config) *Store {
	if client == nil {
		panic("redisstore: the client is nil; pass one from redis.NewClient or redis.NewUniversalClient")
	}
	s := &Store{
		client:  client,
		timeout: cmp.Or(max(config.Timeout, 0), defaultTimeout),
		lease:   max(cmp.Or(max(config.Lease, 0), defaultLease), time.Millisecond),
		names:   newNamer(config.Prefix, config.Secret),
	}
	s.writer.closeWait = closeWait
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.writer.nudge, s.writer.turn = make(chan struct{}, 1), make(chan struct{}, 1)
	s.stalls.slice = sliceOf(s.timeout)
	s.board.start, s.board.turn = time.Now(), make(chan struct{}, 1)
	s.router.init(s)
	s.warmUp()
	return s
}

// Apply implements [store.Store].
func (s *Store) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	clear(results)
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(ops) > maxRequestOps {
		return fmt.Errorf("redisstore: a batch has %d operations, and the most is %d", len(ops), maxRequestOps)
	}
	deadline := s.startWait(ctx)
	defer s.endWait()
	err := s.exchange(ctx, ops, results, deadline)
	for i := range ops {
		if ops[i].Refuses(&results[i]) {
			// Only a batch that was split has anything to undo.
			s.undo(ops, results, deadline)
			break
		}
	}
	if err != nil && ctx.Err() == nil {
		s.meter.errors.Add(1)
	}
	return err
}

// undo takes back what the ops spent, and corrects their results. Refunds that
// miss the deadline are left to the watcher.
func (s *Store) undo(ops []store.Op, results []strategy.Decision, deadline deadline) {
	remote.RollBack(ops, results, func(refunds []store.Op, _ []int) []strategy.Decision {
		after := make([]strategy.Decision, len(refunds))
		err := s.exchange(context.Background(), refunds, after, deadline)
		if w := s.writer.watcher.Load(); w != nil {
			(*w).Undone(refunds, after, err)
		}
		return after
	})
}

// Reaches implements [store.Remote].
func (s *Store) Reaches(op *store.Op) bool {
	return s.ctx.Err() == nil && !s.router.lane(s.names.key(op)).isDown()
}

// Stats implements [store.Reporter]. It does not wait for Redis, but it has any
// server that has been silent for a second checked, for the next call to report.
func (s *Store) Stats() store.Stats {
	s.router.each((*lane).checkIfIdle)
	return s.meter.stats()
}

// Close gives back the quota that was drawn in advance and not used, writes back what
// Redis has missed, stops the store's goroutines, and leaves the client open.
//
// It keeps trying to write back for up to ten seconds, and returns an error that says
// what is lost if that is not enough. Then it waits for calls that Redis has not
// answered: up to three seconds on one server or Sentinel, and up to the client's
// ReadTimeout on a Cluster or a Ring. After Close, every operation fails as in an outage.
func (s *Store) Close() error {
	lost := s.writeBackAtClose()
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.router.each(func(l *lane) { l.close() })

	stopped := make(chan struct{})
	go func() {
		s.running.Wait()
		close(stopped)
	}()
	timer := time.NewTimer(closeWait)
	defer timer.Stop()
	select {
	case <-stopped:
		return lost
	case <-timer.C:
		return errors.Join(lost, errors.New("redisstore: calls to Redis are still out, and will end when the client is closed"))
	}
}

// spawn runs f in a goroutine that Close waits for, unless the store is closed.
func (s *Store) spawn(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.running.Go(f)
	return true
}
