package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// A server is what this process knows of the data on one shard of a [driver.Volatile],
// whichever machine has that now.
type server struct {
	store     *Store
	marker    store.Digest // of the keys that hold its epochs and its heartbeat
	epochsKey string

	epoch atomic.Pointer[epoch]
	ahead atomic.Int64 // how far its clock is of this process's

	mu      sync.Mutex
	nextID  string           // for the next epoch that this process begins, as the server remembers each
	beat    heartbeat        // the last that it has confirmed
	sentAt  time.Time        // of the last that was sent
	listed  []strategy.Entry // the keys that it lists as cleared, oldest first
	cleared map[int64]int64  // from clearedID to the time
}

func newServer(s *Store, marker store.Digest) *server {
	return &server{store: s, marker: marker, epochsKey: s.driver.Key(epochsName, marker), nextID: rand.Text(), cleared: map[int64]int64{}}
}

func (v *server) key(name string) string { return v.store.driver.Key(name, v.marker) }

// now returns about the time on the server's clock.
func (v *server) now() int64 { return time.Now().UnixMicro() + v.ahead.Load() }

// send is [sender.exec] for a server that may have lost data. It first puts back
// what this process knew of the jobs' keys.
func (v *server) send(ctx context.Context, x *sender, jobs []*job, now time.Time) {
	var err error
	if v.epoch.Load() == nil {
		err = v.findEpoch(ctx, x.queue, nil, unknown)
	}
	// The second attempt begins its epoch wherever it lands, since a key may have moved to another server.
	for _, begin := range [...]bool{false, true} {
		e := v.epoch.Load()
		if err == nil {
			e, err = v.restoreFor(ctx, x.queue, jobs, e)
		}
		if err != nil {
			break
		}
		v.exec(ctx, x, jobs, e, begin, now)
		if !slices.ContainsFunc(jobs, (*job).metNewServer) {
			return
		}
		jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !j.metNewServer() })
		err = v.findEpoch(ctx, x.queue, e, unknown)
	}
	for i := 0; err != nil && i < len(jobs); i++ {
		jobs[i].err = driver.Mark(err, driver.ErrNotSent)
	}
}

func (j *job) metNewServer() bool { return j.err != nil && errors.Is(j.err, driver.ErrUnknownEpoch) }

// exec makes the jobs' calls, with a heartbeat if one is due.
func (v *server) exec(ctx context.Context, x *sender, jobs []*job, e *epoch, begin bool, now time.Time) {
	beat, known := v.nextHeartbeat(x.queue, jobs, now)
	if beat == nil {
		if len(jobs) > 0 {
			x.exec(ctx, jobs, e, begin)
		}
		return
	}
	x.exec(ctx, append(slices.Clip(jobs), beat), e, begin)
	if beat.err != nil {
		return
	}
	switch survived, flushed := v.hear(x, beat, e, known); {
	case flushed: // If this fails, the next replica to start writes an epoch down.
		_, _ = v.begin(ctx, x.queue, []epochRecord{v.epoch.Load().epochRecord}, "")
	case survived != unknown: // a standby had been given the epoch with its copy of the data
		_ = v.findEpoch(ctx, x.queue, e, survived) // If this fails, a later heartbeat finds the same.
	}
}

// confirm sends a heartbeat, so that a change of epoch is known when it returns.
func (q *queue) confirm() error {
	v := q.server()
	if v == nil {
		return nil
	}
	j := q.lookAt(heartbeatCounter, v.marker)
	j.needsHeartbeat = true
	took, err := newSender(q).send(j)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.record(took, err) // After a failure, the driver looks for a standby that has taken over.
	return err
}

// maxIdleWatch is how long an idleWatch goes on after the last change.
const maxIdleWatch = time.Hour

// An idleWatch looks for lost data after this process has cleared a key or an override, even
// if it has no requests. It may be the only one to know, and another would put back what was cleared.
type idleWatch struct {
	mu    sync.Mutex
	since time.Time
	timer *time.Timer
}

func (w *idleWatch) start(s *Store) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since = time.Now(); w.timer == nil {
		w.timer = time.AfterFunc(heartbeatEvery, func() { s.spawn(func() { w.check(s) }) })
	}
	w.timer.Reset(heartbeatEvery)
}

func (w *idleWatch) check(s *Store) {
	for _, v := range s.servers.Range {
		if q := s.queueOf(v.(*server).epochsKey); q.isReady() {
			_ = q.confirm() // Requests report an outage.
		}
	}
	if s.log != nil {
		s.log.pollIfRemoved()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if idle := time.Since(w.since); idle < maxIdleWatch && s.ctx.Err() == nil {
		w.timer.Reset(max(heartbeatEvery, idle/4))
	}
}

func (w *idleWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
}
