// Package memory is the hash table behind memstore and filestore, and the memory that stands
// in for a shared store.
package memory

import (
	"context"
	"encoding/binary"
	"math/bits"
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	defaultMaxBytes = 256 << 20
	minShardBytes   = 64 << 10
	// maxShardBytes weighs two costs. A larger shard takes longer to rebuild, and more
	// shards spread a few thousand keys over more memory than the processor caches.
	maxShardBytes = 1 << 20
	minShards     = 16 // With this many, if the cap allows, cores seldom meet.
	maxShards     = 1 << 16
)

// A Store is a [store.Store] in memory.
type Store struct {
	shards     []handle // a power of two, each made on first use
	shardBytes int
	clock      func() time.Time
	start      time.Time
	startNanos int64
	indexAt    int           // where in a digest the bytes that pick a shard begin
	changed    chan struct{} // nil unless the store is saved
}

// New returns an empty store of at most size bytes, on a clock. Zero and nil give
// the defaults of memstore.Config.
func New(size int64, clock func() time.Time) *Store {
	if size <= 0 {
		size = defaultMaxBytes
	}
	size = max(size, minShardBytes)
	n := min(max(size/maxShardBytes, min(size/minShardBytes, minShards)), maxShards)
	n = 1 << (bits.Len64(uint64(n)) - 1)
	start := time.Now()
	return &Store{
		shards:     make([]handle, n),
		shardBytes: int(min(size/n, 1<<30)),
		clock:      clock,
		start:      start,
		startNanos: start.UnixNano(),
		indexAt:    8,
	}
}

// A Job is an operation and the place for its result.
type Job struct {
	Op     *store.Op
	Result *strategy.Decision
}

// Apply implements [store.Store]. It never fails.
func (s *Store) Apply(_ context.Context, ops []store.Op, results []strategy.Decision) error {
	jobs := make([]Job, 0, 8)
	for i := range ops {
		jobs = append(jobs, Job{&ops[i], &results[i]})
	}
	s.ApplyInPlace(jobs)
	return nil
}

// ApplyInPlace is Apply for operations that are not in one slice. It spares the caller copying them.
func (s *Store) ApplyInPlace(jobs []Job) {
	for _, job := range jobs {
		s.fetch(job.Op)
	}
	var now int64
	if s.clock != nil {
		now = s.clock().UnixMicro() // The caller's code runs under no lock.
	}
	if len(jobs) == 1 {
		sh := s.shard(s.index(jobs[0].Op))
		sh.mu.Lock()
		sh.apply(jobs[0].Op, s.time(now), true, jobs[0].Result)
		sh.mu.Unlock()
		return
	}

	// Locking in order keeps batches from waiting for each other in a circle.
	locked := make([]int, 0, 8)
	for _, job := range jobs {
		locked = append(locked, s.index(job.Op))
	}
	slices.Sort(locked)
	locked = slices.Compact(locked)
	for _, i := range locked {
		s.shard(i).mu.Lock()
	}
	now = s.time(now)
	commit := true
	for i := 0; commit && i < len(jobs); i++ {
		commit = s.shard(s.index(jobs[i].Op)).admits(jobs[i].Op, now)
	}
	for _, job := range jobs {
		s.shard(s.index(job.Op)).apply(job.Op, now, commit, job.Result)
	}
	for _, i := range locked {
		s.shard(i).mu.Unlock()
	}
}

// Follow records d, another store's answer to op, so that this store can stand
// in for that one. See [strategy.Follow]. stored and lag are called under the key's lock.
func (s *Store) Follow(op *store.Op, d *strategy.Decision, stored func() *strategy.State, lag func() strategy.Lag) {
	s.change(op, func(state *strategy.State, now int64) int64 {
		strategy.Follow(state, &op.Counter.Limit, &op.Op, now, d, stored, lag())
		return d.Used
	})
}

// Forgive is [strategy.Forgive] for op's key and cost.
func (s *Store) Forgive(op *store.Op, end int64) {
	s.change(op, func(state *strategy.State, now int64) int64 {
		return strategy.Forgive(state, &op.Counter.Limit, now, op.Cost, end)
	})
}

// change runs f on the state of op's key, under its lock.
func (s *Store) change(op *store.Op, f func(state *strategy.State, now int64) (used int64)) {
	var now int64
	if s.clock != nil {
		now = s.clock().UnixMicro()
	}
	sh := s.shard(s.index(op))
	sh.mu.Lock()
	defer sh.mu.Unlock()
	now = s.time(now)
	i, state := sh.load(identity(op), now)
	sh.save(i, op, state, now, f(state, now))
}

// Now returns the time on the default clock, in microseconds since the Unix epoch.
func (s *Store) Now() int64 { return s.time(0) }

// Stats implements [store.Reporter].
func (s *Store) Stats() store.Stats {
	var stats store.Stats
	for i := range s.shards {
		if sh := s.shards[i].shard.Load(); sh != nil {
			sh.mu.Lock()
			stats.Keys += int64(sh.count)
			stats.Bytes += int64(sh.bytes())
			stats.Evictions += sh.evictions
			sh.mu.Unlock()
		}
	}
	return stats
}

// time returns the reading of the configured clock if there is one. Otherwise it reads
// the default clock, which under a shard's lock never runs backwards for a key.
func (s *Store) time(configured int64) int64 {
	if s.clock != nil {
		return max(configured, 0)
	}
	return (s.startNanos + int64(time.Since(s.start))) / 1000
}

// index picks a shard by the key alone, so that one client's rules take one
// lock. It uses the half of the digest that identity does not, unless the store is
// saved: then a key's identity must be enough to find its shard.
func (s *Store) index(op *store.Op) int {
	return int(binary.LittleEndian.Uint16(op.Key[s.indexAt&8:])) & (len(s.shards) - 1)
}

func (s *Store) shard(i int) *shard {
	if sh := s.shards[i].shard.Load(); sh != nil {
		return sh
	}
	return s.shards[i].open(s.shardBytes, s.changed)
}
