package redisstore

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
)

const (
	maxQueue    = 65536 // jobs waiting for one server
	maxBatchOps = 256   // in one call, which then holds Redis for about a millisecond
	maxWorkers  = 4     // calls out to one server; more than one hides the network's delay

	quickCall = time.Millisecond

	// An idle worker stays this long, so that steady traffic starts no
	// goroutines and a store that is dropped leaves none.
	workerLinger = 100 * time.Millisecond
)

// A lane carries jobs to one server. There is no timer: a free worker takes a
// job at once, and whatever queues while all are out goes in the next call.
//
// Even a lone caller hands its call over. On its own goroutine only go-redis could
// end the wait, and a Dialer, a hook or a TLS handshake can outlast any deadline.
type lane struct {
	store *Store
	node  *redis.Client // the server's own client in a Cluster or a Ring, or nil
	pool  pool
	split atomic.Uint32 // a grain

	mu      sync.Mutex
	queue   []*job
	workers *workers
	key     store.Digest // one that the server has, for probes
	survey
	breaker
}

// workers are the goroutines that make a lane's calls. An outage replaces them,
// so that those stuck on dead connections take no places once the server is back.
type workers struct {
	size, idle int
	wake       chan struct{} // has room for every worker
}

func newWorkers() *workers { return &workers{wake: make(chan struct{}, maxWorkers)} }

func newLane(s *Store, node *redis.Client) *lane {
	l := &lane{store: s, node: node, workers: newWorkers()}
	l.pool.store, l.pool.server, l.pool.tls = s, l.server(), s.router.tls
	if s.router.cluster != nil {
		l.learn(byTag)
		l.open = true
	}
	return l
}

// server returns the client that reaches the lane's server with no routing.
func (l *lane) server() redis.UniversalClient {
	if l.node != nil {
		return l.node
	}
	return l.store.client
}

// submit queues j, or fails it at once.
func (l *lane) submit(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	j.replies, l.key = l.replies, j.ops[0].Key
	switch {
	case l.store.ctx.Err() != nil:
		j.done <- errClosed
	case l.down != nil:
		j.done <- l.down
	case len(l.queue) >= maxQueue:
		j.done <- errOverloaded
	default:
		l.queue = append(l.queue, j)
		// Whoever was called for the first job in the queue takes the rest.
		if len(l.queue) == 1 {
			l.surveyIfDue()
			l.callWorker()
		}
	}
}

func (l *lane) callWorker() {
	w := l.workers
	switch {
	case !l.open:
	case w.idle > 0:
		w.idle--
		w.wake <- struct{}{}
	case w.size < maxWorkers && l.store.spawn(func() { l.work(w) }):
		w.size++
	}
}

func (l *lane) work(w *workers) {
	sender := newSender(l)
	linger := time.NewTimer(workerLinger)
	defer linger.Stop()
	var batch []*job
	l.mu.Lock()
	defer l.mu.Unlock()
	for took := time.Duration(math.MaxInt64); l.workers == w; l.gather(took) {
		if batch = l.take(batch[:0]); len(batch) > 0 {
			l.mu.Unlock()
			var err error
			took, err = sender.send(batch)
			l.store.meter.observe(took, len(batch))
			l.mu.Lock()
			if l.workers == w {
				l.record(took, err)
			}
			sender.finish()
		} else if !l.rest(w, linger) {
			w.size--
			return
		}
	}
}

// gather lets other goroutines run once, if other requests are in the store. Callers that
// were answered together come back together, and the first would otherwise take a call alone.
// If the worker's last call took long, the process may be busy, and the way back be long too.
func (l *lane) gather(took time.Duration) {
	if queued := int64(len(l.queue)); took < quickCall && queued > 0 && l.store.stalls.waiting.Load() > queued {
		l.mu.Unlock()
		runtime.Gosched()
		l.mu.Lock()
	}
}

// rest waits, without the lock, to be called, and reports whether it was.
func (l *lane) rest(w *workers, linger *time.Timer) bool {
	w.idle++
	l.mu.Unlock()
	linger.Reset(workerLinger)
	select {
	case <-w.wake:
		l.mu.Lock()
		return true
	case <-linger.C:
	case <-l.store.ctx.Done():
	}
	l.mu.Lock()
	select {
	case <-w.wake:
		return true
	default:
		w.idle--
		return false
	}
}

// take moves the next call's jobs from the queue to batch.
func (l *lane) take(batch []*job) []*job {
	n, ops := 0, 0
	for ; n < len(l.queue) && (ops == 0 || ops+len(l.queue[n].ops) <= maxBatchOps); n++ {
		switch j := l.queue[n]; {
		case !j.claim(): // its caller has dropped it
		case j.grain < l.grain():
			j.done <- splitError{l.grain()}
		default:
			batch, ops = append(batch, j), ops+len(j.ops)
		}
	}
	if l.queue = slices.Delete(l.queue, 0, n); len(l.queue) > 0 {
		l.callWorker()
	}
	return batch
}

func (l *lane) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failQueue(errClosed)
}

func (l *lane) failQueue(err error) {
	for _, j := range l.queue {
		j.done <- err
	}
	l.queue = nil
}
