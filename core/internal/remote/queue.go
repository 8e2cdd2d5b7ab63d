package remote

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// The bounds of a queue.
const (
	MaxQueue    = 65536 // jobs waiting for one server
	MaxBatchOps = 256   // in one call, which then holds Redis for about a millisecond
	MaxWorkers  = 4     // calls out to one server; more than one hides the network's delay

	quickCall = time.Millisecond

	// An idle worker stays this long, so that steady traffic starts no
	// goroutines and a store that is dropped leaves none.
	workerLinger = 100 * time.Millisecond
)

// A queue carries jobs to one server. There is no timer: a free worker takes a
// job at once, and whatever queues while all are out goes in the next call.
//
// Even a lone caller hands its call over. On its own goroutine only the driver could
// end the wait, and a dialer, a hook or a TLS handshake can outlast any deadline.
type queue struct {
	store      *Store
	shard      driver.Shard
	callScope  atomic.Uint32                 // a driver.Scope
	layout     atomic.Pointer[driver.Layout] // nil until it is known
	lastServer atomic.Pointer[server]
	opened     chan struct{} // closed once it is open

	mu      sync.Mutex
	jobs    []*job
	workers *workers
	key     store.Digest // one that the server has, for probes
	preparation
	breaker
}

// workers are the goroutines that make a queue's calls. An outage replaces them,
// so that those stuck on dead connections take no places once the server is back.
type workers struct {
	size, idle int
	wake       chan struct{} // has room for every worker
}

func newWorkers() *workers { return &workers{wake: make(chan struct{}, MaxWorkers)} }

func newQueue(s *Store, shard driver.Shard) *queue {
	return &queue{store: s, shard: shard, workers: newWorkers(), opened: make(chan struct{})}
}

// submit queues j, or fails it at once.
func (q *queue) submit(j *job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j.replies, q.key = q.replies, j.ops[0].Key
	switch {
	case q.store.ctx.Err() != nil:
		j.done <- q.store.errClosed
	case q.down != nil:
		j.done <- q.down
	case len(q.jobs) >= MaxQueue:
		j.done <- q.store.errOverloaded
	default:
		q.jobs = append(q.jobs, j)
		// Whoever was called for the first job in the queue takes the rest.
		if len(q.jobs) == 1 {
			q.prepareIfDue()
			q.callWorker()
		}
	}
}

func (q *queue) callWorker() {
	w := q.workers
	switch {
	case !q.open:
	case w.idle > 0:
		w.idle--
		w.wake <- struct{}{}
	case w.size < q.maxWorkers() && q.store.spawn(func() { q.work(w) }):
		w.size++
	}
}

func (q *queue) maxWorkers() int {
	if layout := q.layout.Load(); layout != nil && layout.MaxCalls > 0 {
		return min(layout.MaxCalls, MaxWorkers)
	}
	return MaxWorkers
}

func (q *queue) work(w *workers) {
	sender := newSender(q)
	linger := time.NewTimer(workerLinger)
	defer linger.Stop()
	var shared sharedContext
	defer shared.release()
	var batch []*job
	q.mu.Lock()
	defer q.mu.Unlock()
	for took := time.Duration(math.MaxInt64); q.workers == w; q.gather(took) {
		if batch = q.take(batch[:0]); len(batch) > 0 {
			q.mu.Unlock()
			var err error
			now := time.Now()
			took, err = sender.sendIn(shared.at(now, q.store), now, batch)
			q.store.metrics.observe(took, len(batch))
			q.mu.Lock()
			if q.workers == w {
				q.record(took, err)
			}
			for _, j := range batch {
				j.done <- j.err
			}
		} else if !q.rest(w, linger) {
			w.size--
			return
		}
	}
}

// gather lets other goroutines run once, if other requests are in the store. Callers that
// were answered together come back together, and the first would otherwise take a call alone.
// If the worker's last call took long, the process may be busy, and the way back be long too.
func (q *queue) gather(took time.Duration) {
	if queued := int64(len(q.jobs)); took < quickCall && queued > 0 && q.store.stalls.waiting.Load() > queued {
		q.mu.Unlock()
		runtime.Gosched()
		q.mu.Lock()
	}
}

// rest waits, without the lock, to be called, and reports whether it was.
func (q *queue) rest(w *workers, linger *time.Timer) bool {
	w.idle++
	q.mu.Unlock()
	linger.Reset(workerLinger)
	select {
	case <-w.wake:
		q.mu.Lock()
		return true
	case <-linger.C:
	case <-q.store.ctx.Done():
	}
	q.mu.Lock()
	select {
	case <-w.wake:
		return true
	default:
		w.idle--
		return false
	}
}

// take moves the next call's jobs from the queue to batch.
func (q *queue) take(batch []*job) []*job {
	n, ops := 0, 0
	for ; n < len(q.jobs) && (ops == 0 || ops+len(q.jobs[n].ops) <= MaxBatchOps); n++ {
		switch j := q.jobs[n]; {
		case !j.claim(): // its caller has dropped it
		case j.scope < q.scope():
			j.done <- driver.ScopeError{Scope: q.scope()}
		default:
			batch, ops = append(batch, j), ops+len(j.ops)
		}
	}
	if q.jobs = slices.Delete(q.jobs, 0, n); len(q.jobs) > 0 {
		q.callWorker()
	}
	return batch
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failQueue(q.store.errClosed)
}

func (q *queue) failQueue(err error) {
	for _, j := range q.jobs {
		j.done <- err
	}
	q.jobs = nil
}
