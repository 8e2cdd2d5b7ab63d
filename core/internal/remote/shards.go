package remote

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// This file finds each key's shard, and what a call to it may hold.

// queueOf returns the queue of key's shard. It does not block.
func (s *Store) queueOf(key string) *queue {
	if s.sharder == nil {
		return s.first
	}
	shard := s.sharder.Shard(key)
	if shard == "" {
		return s.first
	}
	q, ok := s.queues.Load(shard)
	if !ok {
		q, _ = s.queues.LoadOrStore(shard, newQueue(s, shard))
	}
	return q.(*queue)
}

func (s *Store) eachQueue(yield func(*queue) bool) {
	if yield(s.first) {
		s.queues.Range(func(_, q any) bool { return yield(q.(*queue)) })
	}
}

// sampleClients is enough to find each of a hundred shards.
const sampleClients = 1024

// samples yields the same digests in every process, each with its queue.
func (s *Store) samples(yield func(store.Digest, *queue) bool) {
	for i := range uint64(sampleClients) {
		op := store.Op{Counter: probeCounter}
		binary.LittleEndian.PutUint64(op.Key[:], i)
		if !yield(op.Key, s.queueOf(s.key(&op))) || s.sharder == nil {
			return
		}
	}
}

// sample returns the first of the samples that is on the queue's shard.
func (q *queue) sample() (_ store.Digest, found bool) {
	for client, owner := range q.store.samples {
		if owner == q {
			return client, true
		}
	}
	return store.Digest{}, false
}

// warmUp prepares each shard in the background, so that the first requests need one round
// trip. A failure is left for them to find.
func (s *Store) warmUp() {
	for _, q := range s.samples {
		q.mu.Lock()
		if !q.open {
			q.prepareIfDue()
		}
		q.mu.Unlock()
	}
}

// A preparation is how far a queue has come in finding out what its shard is. The queue's lock guards it.
type preparation struct {
	open      bool      // jobs may go, as the first attempt is over
	preparing bool      // in the background
	narrowed  bool      // the scope has been found to be narrower than the shard, for good
	retryAt   time.Time // zero unless the last attempt has failed
}

const retryPrepare = 5 * time.Second

func (q *queue) scope() driver.Scope { return driver.Scope(q.callScope.Load()) }

// narrow makes the queue's scope no wider than the given one, for good.
func (q *queue) narrow(scope driver.Scope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.narrowed {
		scope = max(scope, q.scope())
	}
	q.callScope.Store(uint32(scope))
	q.narrowed, q.retryAt = scope > driver.ScopeShard, time.Time{}
}

// openUp lets jobs go. The caller holds the lock.
func (q *queue) openUp() {
	if !q.open {
		q.open = true
		close(q.opened)
		if len(q.jobs) > 0 {
			q.callWorker()
		}
	}
}

// awaitOpen waits for the first attempt to end.
func (q *queue) awaitOpen() {
	q.mu.Lock()
	q.prepareIfDue()
	q.mu.Unlock()
	select {
	case <-q.opened:
	case <-q.store.ctx.Done():
	}
}

// prepareIfDue starts the first attempt, or another after one has failed. The caller holds the lock.
func (q *queue) prepareIfDue() {
	if q.preparing || q.open && (q.retryAt.IsZero() || time.Now().Before(q.retryAt)) {
		return
	}
	q.preparing = q.store.spawn(func() {
		q.prepare()
		q.mu.Lock()
		q.preparing = false
		q.openUp()
		q.mu.Unlock()
		if q == q.store.first && q.store.sharder != nil {
			q.store.warmUp() // the driver may know its shards now
		}
	})
}

// prepare sets the queue's scope and its layout. Until that succeeds, no keys are mixed.
func (q *queue) prepare() {
	s := q.store
	ctx, cancel := s.callContext()
	defer cancel()
	sample, found := q.sample() // The queue may have had no job yet, as when a poll is the first to meet a promoted standby.
	q.mu.Lock()
	if found {
		q.key = sample
	}
	key := s.key(&store.Op{Counter: probeCounter, Key: q.key})
	q.mu.Unlock()
	// The epoch is found meanwhile, which saves the first requests its round trips.
	var finding sync.WaitGroup
	defer finding.Wait()
	if v := q.findServer(); v != nil && v.epoch.Load() == nil {
		finding.Go(func() { _ = v.findEpoch(ctx, q, nil, unknown) }) // the first call tries again
	}
	var layout driver.Layout
	var err error
	if preparer, ok := s.base.(driver.Preparer); ok {
		layout, err = preparer.Prepare(ctx, q.shard, key)
	}
	if err == nil {
		q.narrow(layout.Scope)
		q.layout.Store(&layout)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.narrowed {
		q.callScope.Store(uint32(driver.ScopeKey))
	}
	q.retryAt = time.Now().Add(retryPrepare)
}

// server returns the queue's server, or nil if what that loses cannot be restored.
func (q *queue) server() *server {
	if layout := q.layout.Load(); layout == nil || layout.Proxied {
		return nil
	}
	return q.findServer()
}

// findServer returns the server whose marker is on the queue's shard, or nil. A promoted
// standby has another address and the same keys, so it is the same server.
func (q *queue) findServer() *server {
	s := q.store
	if v := q.lastServer.Load(); s.volatile == nil || v != nil && s.queueOf(v.epochsKey) == q {
		return v
	}
	if marker, ok := q.sample(); ok {
		found, _ := s.servers.LoadOrStore(marker, newServer(s, marker))
		q.lastServer.Store(found.(*server))
	}
	return q.lastServer.Load() // If a standby has taken over, the calls that are left in this queue go there.
}
