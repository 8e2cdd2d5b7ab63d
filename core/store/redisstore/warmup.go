package redisstore

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// warmUp connects to each server, loads the script and runs the survey, all in the
// background, so that the first requests need one round trip. A failure is left
// for them to find.
func (s *Store) warmUp() {
	if !s.router.ready() {
		s.spawn(func() {
			_, ctx, cancel := s.wire(s.client)
			defer cancel()
			if s.router.prepare(ctx, "") == nil {
				s.warmUp()
			}
		})
		return
	}
	lanes, all := s.sampleKeys(), make(chan struct{})
	var warm atomic.Int64
	for l, key := range lanes {
		l.mu.Lock()
		l.key = key
		l.running = s.spawn(func() {
			l.connect(key)
			l.runSurvey()
			if warm.Add(1) == int64(len(lanes)) {
				close(all)
			}
			select { // shards open together, unless one is slow
			case <-all:
			case <-s.ctx.Done():
			case <-time.After(s.timeout / 4):
			}
			l.endSurvey()
		})
		l.mu.Unlock()
	}
}

// sampleKeys returns a digest for each server, as far as chance finds them.
func (s *Store) sampleKeys() map[*lane]store.Digest {
	tries := 1
	if s.router.cluster != nil || s.router.ring != nil {
		tries = 1024 // enough for a hundred servers
	}
	keys := map[*lane]store.Digest{}
	for range tries {
		op := store.Op{Counter: probeCounter}
		binary.LittleEndian.PutUint64(op.Key[:], rand.Uint64())
		keys[s.router.lane(s.names.key(&op))] = op.Key
	}
	if tries > 1 {
		delete(keys, s.router.first) // which has no server
	}
	return keys
}

// connect opens a connection for each worker, in both of the client's pools: go-redis
// keeps those for pipelines apart. A cluster's node, which has no survey, gets the script.
func (l *lane) connect(digest store.Digest) {
	s := l.store
	client, ctx, cancel := s.wire(s.client)
	defer cancel()
	j := l.probeJob(strategy.Check, digest)
	var pings sync.WaitGroup
	for range maxWorkers {
		pings.Go(func() { _ = target{client, j.keys[0], single}.ping(ctx) })
		pings.Go(func() { _ = target{client, j.keys[0], pipelined}.ping(ctx) })
	}
	pings.Wait()
	if s.router.cluster != nil {
		newSender(l).run(ctx, client, []*call{{jobs: []*job{j}}}, "eval")
	}
}
