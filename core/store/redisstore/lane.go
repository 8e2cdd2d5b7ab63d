package redisstore

import (
	"slices"
	"sync"
	"time"
)

const (
	maxQueue    = 16384 // jobs waiting for one server
	maxBatchOps = 256   // in one call, which then holds Redis for about a millisecond
	maxWorkers  = 4     // calls out to one server; more than one hides the network's delay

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

	mu    sync.Mutex
	queue []*job
	crew  *crew
	breaker
}

// A crew is a lane's workers. An outage replaces it, so that workers stuck on
// dead connections take no places once the server is back.
type crew struct {
	size, idle int
	wake       chan struct{} // has room for every worker
}

func newCrew() *crew { return &crew{wake: make(chan struct{}, maxWorkers)} }

func newLane(s *Store) *lane { return &lane{store: s, crew: newCrew()} }

// submit queues j, or fails it at once.
func (l *lane) submit(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	j.replies = l.replies
	l.enqueue(j)
}

// resubmit is submit for a job that the server has asked to have again.
func (l *lane) resubmit(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enqueue(j)
}

func (l *lane) enqueue(j *job) {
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
			l.callWorker()
		}
	}
}

func (l *lane) callWorker() {
	c := l.crew
	switch {
	case c.idle > 0:
		c.idle--
		c.wake <- struct{}{}
	case c.size < maxWorkers && l.store.spawn(func() { l.work(c) }):
		c.size++
	}
}

func (l *lane) work(c *crew) {
	sender := newSender(l.store)
	linger := time.NewTimer(workerLinger)
	defer linger.Stop()
	var batch []*job
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.crew == c {
		if batch = l.take(batch[:0]); len(batch) > 0 {
			key := batch[0].ops[0].Key
			l.mu.Unlock()
			err := sender.send(batch)
			l.mu.Lock()
			if l.crew == c {
				l.record(err, key)
			}
			sender.finish()
		} else if !l.rest(c, linger) {
			c.size--
			return
		}
	}
}

// rest waits, without the lock, to be called, and reports whether it was.
func (l *lane) rest(c *crew, linger *time.Timer) bool {
	c.idle++
	l.mu.Unlock()
	linger.Reset(workerLinger)
	select {
	case <-c.wake:
		l.mu.Lock()
		return true
	case <-linger.C:
	case <-l.store.ctx.Done():
	}
	l.mu.Lock()
	select {
	case <-c.wake:
		return true
	default:
		c.idle--
		return false
	}
}

// take moves the next call's jobs from the queue to batch.
func (l *lane) take(batch []*job) []*job {
	n, ops := 0, 0
	for ; n < len(l.queue) && (ops == 0 || ops+len(l.queue[n].ops) <= maxBatchOps); n++ {
		if j := l.queue[n]; j.decides && j.left.Load() {
			j.done <- errTimeout
		} else {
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
