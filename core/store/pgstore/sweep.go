package pgstore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"sync"
	"time"
)

const (
	sweepEvery   = time.Second
	sweepRows    = 1000 // that one step looks at
	sweepTimeout = 3 * time.Second

	// sweepSQL looks at the rows that follow a key, and deletes those that have expired. It passes over
	// a row that is locked, so it never waits for a replica, and it checks a row again once it has the lock.
	sweepSQL = `WITH page AS (
			SELECT key, expires FROM {counters} WHERE key > $1 ORDER BY key LIMIT $2
		), expired AS (
			SELECT key FROM {counters} WHERE key = ANY(ARRAY(SELECT key FROM page WHERE expires <= $3)) AND expires <= $3
			FOR UPDATE SKIP LOCKED
		), deleted AS (
			DELETE FROM {counters} WHERE key = ANY(ARRAY(SELECT key FROM expired)) RETURNING 1
		)
		SELECT count(*), coalesce(max(key), ''), (SELECT count(*) FROM deleted) FROM page`
)

// A sweeper deletes expired rows. It walks round the table by key, since an index on the expiry
// would have to be written at every decision. Only a decision starts it, so an idle store sends nothing.
//
// It has a connection of its own, because no LIMIT bounds the time of a step. A step also passes over every
// deleted row that has not been vacuumed, and when a month ends, that can be the whole table.
type sweeper struct {
	runner runner
	cursor string // the last key that it has looked at; only the running sweep uses it

	ctx    context.Context // ends at close
	cancel context.CancelFunc
	done   sync.WaitGroup

	mu      sync.Mutex
	running bool
	due     time.Time
}

func newSweeper(r runner) *sweeper {
	s := &sweeper{runner: r}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	// Each process starts somewhere else, so that those which live briefly still cover the table.
	var start [3]byte
	rand.Read(start[:])
	s.cursor = base64.RawURLEncoding.EncodeToString(start[:])
	return s
}

func (s *sweeper) startIfDue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running || time.Now().Before(s.due) || s.ctx.Err() != nil {
		return
	}
	s.running = true
	s.done.Go(func() {
		for s.step() {
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.running = false
		s.due = time.Now().Add(sweepEvery)
	})
}

// step sweeps one page, and reports whether to go on: if over a tenth of it had expired, as the
// rest of the table is then much the same, or if the end of the table has cut it short.
func (s *sweeper) step() bool {
	ctx, cancel := context.WithTimeout(s.ctx, sweepTimeout)
	defer cancel()
	var seen, deleted int64
	var last string
	read := func(columns [][]byte) {
		seen, last, deleted = number(columns[0]), string(columns[1]), number(columns[2])
	}
	_, err := s.runner.run(ctx, transaction{write: func(b *batch, now int64) {
		b.query(sweepSQL, read, text(s.cursor), bigint(sweepRows), bigint(now))
	}})
	if err != nil {
		return false // requests report an outage, and a later one starts the sweep again
	}
	if seen < sweepRows {
		cutShort := s.cursor != ""
		s.cursor = ""
		return cutShort
	}
	s.cursor = last
	return deleted > seen/10
}

func (s *sweeper) close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.done.Wait()
	s.runner.conns.close()
}
