// Package remote has what every store across a network needs: a timeout, batching, a circuit
// breaker, rollback, write-back, polling for overrides, and recovery from lost data. It
// reaches its servers through a [driver.Driver].
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// Config is remotestore.Config.
type Config struct {
	Name, Server string
	Timeout      time.Duration
	Lease        time.Duration
	Warning      string
}

const (
	defaultTimeout = 200 * time.Millisecond
	// DefaultLease is how long a slot outlives its replica, unless the store says otherwise.
	DefaultLease = 15 * time.Second

	// minCallTimeout lets a call outlast its callers. A reply that is only late then
	// keeps its connection, and leaves no doubt about what has run.
	minCallTimeout = 3 * time.Second

	// closeWait is how long Close tries to write back, and then waits for the calls that are out.
	closeWait = 10 * time.Second

	maxRequestOps = 4096 // Lua can unpack fewer than 8,000 keys
)

// A Store is a [store.Store] on a driver.
type Store struct {
	Config
	driver driver.Driver
	// base is the driver, or the one that it wraps. The next three are that too, or nil.
	base     driver.Driver
	sharder  driver.Sharder
	inquirer driver.Inquirer
	volatile driver.Volatile

	errTimeout, errOverloaded, errClosed error

	first   *queue   // of the shard ""
	queues  sync.Map // of the others, from driver.Shard to *queue
	jobs    sync.Pool
	metrics metrics
	stalls  stalls
	writer  writer
	seen    seen
	servers sync.Map    // from a marker's digest to *server
	changed atomic.Bool // One of them has had more than one epoch.
	log     *log        // nil unless the driver has one
	fleet   *Fleet      // nil unless the driver has one
	secret  driver.Secret

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	mu      sync.Mutex // orders spawn and Close
	running sync.WaitGroup
	idle    idleWatch
}

// New returns a store on d, and connects in the background.
func New(d driver.Driver, config Config) *Store {
	config.Name, config.Server = cmp.Or(config.Name, "remotestore"), cmp.Or(config.Server, "the server")
	config.Timeout = cmp.Or(max(config.Timeout, 0), defaultTimeout)
	config.Lease = max(cmp.Or(max(config.Lease, 0), DefaultLease), time.Millisecond)
	s := &Store{Config: config, driver: d, base: d}
	if wrapper, ok := d.(driver.Wrapper); ok {
		s.base = wrapper.Unwrap()
	}
	s.sharder, _ = s.base.(driver.Sharder)
	s.inquirer, _ = s.base.(driver.Inquirer)
	s.volatile, _ = s.base.(driver.Volatile)
	s.errTimeout = s.errorf("%s did not answer in time", s.Server)
	s.errOverloaded = s.errorf("too many requests are waiting for %s", s.Server)
	s.errClosed = s.errorf("the store is closed")
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.writer = writer{nudge: make(chan struct{}, 1), turn: make(chan struct{}, 1), closeWait: closeWait}
	s.stalls.slice = sliceOf(s.Timeout)
	s.first = newQueue(s, "")
	if l, ok := s.base.(driver.Log); ok {
		s.log = newLog(s, l)
	}
	if f, ok := s.base.(driver.Fleet); ok {
		s.fleet = newFleet(s, f)
	}
	if sealer, ok := s.base.(driver.Sealer); ok {
		s.secret = sealer.Secret()
	}
	s.warmUp()
	return s
}

// Secret returns the driver's secret, which is zero if it has none.
func (s *Store) Secret() driver.Secret { return s.secret }

// A Handle lets the limiter find the Store beneath the one that embeds the handle, and adds nothing to its API.
type Handle struct{ store *Store }

// NewHandle returns the handle of s.
func NewHandle(s *Store) Handle { return Handle{s} }

func (h Handle) remoteStore() *Store { return h.store }

// Of returns the Store beneath s, or nil.
func Of(s store.Store) *Store {
	if h, ok := s.(interface{ remoteStore() *Store }); ok {
		return h.remoteStore()
	}
	return nil
}

// errorf returns an error of the store's own, after which nothing has run.
func (s *Store) errorf(format string, args ...any) error {
	return driver.Mark(s.named(fmt.Errorf(format, args...)), driver.ErrNotSent)
}

func (s *Store) named(err error) error { return fmt.Errorf("%s: %w", s.Name, err) }

// logger returns the limiters' logger.
func (s *Store) logger() *slog.Logger {
	if w := s.writer.watcher.Load(); w != nil {
		return (*w).Logger()
	}
	return slog.Default()
}

// CallTimeout returns how long one round trip may take, for a store with the given Timeout.
func CallTimeout(timeout time.Duration) time.Duration { return max(timeout, minCallTimeout) }

// callContext returns the context for one round trip.
func (s *Store) callContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.ctx, CallTimeout(s.Timeout))
}

// Apply implements [store.Store]. Its error is ctx's, or an [*Unanswered].
func (s *Store) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	clear(results)
	if err := ctx.Err(); err != nil {
		return err
	}
	if len(ops) > maxRequestOps {
		return s.errorf("a batch has %d operations, and the most is %d", len(ops), maxRequestOps)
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
		s.metrics.errors.Add(1)
	}
	return err
}

// undo takes back what the ops spent, and corrects their results. Refunds that
// miss the deadline are left to the watcher.
func (s *Store) undo(ops []store.Op, results []strategy.Decision, deadline deadline) {
	RollBack(ops, results, func(refunds []store.Op, _ []int) []strategy.Decision {
		after := make([]strategy.Decision, len(refunds))
		err := s.exchange(context.Background(), refunds, after, deadline)
		if w := s.writer.watcher.Load(); w != nil {
			(*w).Undone(refunds, after, err)
		}
		return after
	})
}

func (s *Store) key(op *store.Op) string { return s.driver.Key(op.Counter.Name(), op.Key) }

// Reaches reports whether op's server is thought to be well. It does not block.
func (s *Store) Reaches(op *store.Op) bool {
	return s.ctx.Err() == nil && !s.queueOf(s.key(op)).isDown()
}

// Stats implements [store.Reporter].
func (s *Store) Stats() store.Stats {
	for q := range s.eachQueue {
		q.checkIfIdle()
	}
	return s.LastStats()
}

// LastStats is Stats without the check of silent servers, so it causes no call.
func (s *Store) LastStats() store.Stats {
	stats := s.metrics.stats()
	stats.Bytes = s.seen.bytes.Load()
	return stats
}

// Close writes back what the servers have missed, and stops the store's goroutines.
func (s *Store) Close() error {
	if s.ctx.Err() != nil {
		return nil
	}
	if s.fleet != nil {
		s.fleet.close()
	}
	err := s.writeBackAtClose()
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.idle.stop()
	for q := range s.eachQueue {
		q.close()
	}
	if closer, ok := s.base.(io.Closer); ok {
		err = errors.Join(err, closer.Close())
	}

	stopped := make(chan struct{})
	go func() {
		s.running.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return err
	case <-time.After(closeWait):
		return errors.Join(err, s.errorf("calls to %s are still out", s.Server))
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
