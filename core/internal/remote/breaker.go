package remote

import (
	"context"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

const (
	probeEvery = 250 * time.Millisecond
	maxProbes  = 24 // out at once; covers go-redis's default read timeout
	// idleAfter is how long a server's last answer vouches for it.
	idleAfter = time.Second
)

// A breaker is a queue's view of its server's health. The queue's lock guards it.
type breaker struct {
	probing bool      // a call has failed, and no probe has succeeded since
	down    error     // why jobs fail at once; nil unless the breaker has tripped
	replies uint64    // that came in time
	back    time.Time // when a probe last succeeded
	heard   time.Time // when the server last answered, or was last checked
}

// record notes how a call went. One failure is often just a connection that had
// gone stale, so it is left to a probe to trip the breaker. A slow answer is left
// to its callers, who can tell whether it was the process that was slow.
func (q *queue) record(took time.Duration, err error) {
	switch {
	case err != nil:
		q.suspect()
	case took <= q.store.Timeout:
		q.replies, q.heard = q.replies+1, time.Now()
	}
}

// timedOut trips the breaker, and reports true, if the server has been silent since
// j joined the queue. If it has answered others, j was only stuck behind them. If stalls
// have used up all that a wait allows for them, the process may have missed the answer.
func (q *queue) timedOut(j *job) bool {
	starved := q.store.stalls.totalNow()-j.deadline.stalled >= CallTimeout(q.store.Timeout)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.replies == j.replies && !j.hurried && !starved {
		q.suspect()
		q.trip(q.store.errTimeout)
	}
	return q.down != nil
}

// suspect probes the server until it is well.
func (q *queue) suspect() {
	if key, back := q.key, q.back; !q.probing && q.store.spawn(func() { q.watch(key, back) }) {
		q.probing = true
		q.store.metrics.down.Add(1)
	}
}

// trip makes jobs fail at once, until a probe succeeds. Those jobs have not run,
// whatever became of the call that failed with cause.
func (q *queue) trip(cause error) {
	cause = driver.Mark(cause, driver.ErrNotSent)
	if q.down == nil {
		q.workers = newWorkers()
		q.failQueue(cause)
	}
	q.down = cause
}

func (q *queue) isDown() bool { return q.downFor() != nil }

// downFor returns the error that has tripped the breaker, or nil.
func (q *queue) downFor() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.down
}

// isReady reports whether a job would be sent at once.
func (q *queue) isReady() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.open && q.down == nil
}

// tryAgain lets jobs through until the next failure.
func (q *queue) tryAgain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.down = nil
}

var probeCounter = store.NewCounter("", "probe", strategy.Limit{Kind: strategy.Cooldown, N: 1, Capacity: 1, Window: 1000})

// lookAt returns a job of the store's own that reads one key.
func (q *queue) lookAt(counter *store.Counter, key store.Digest) *job {
	op := &store.Op{Op: strategy.Op{Verb: strategy.Check, Cost: 1}, Counter: counter, Key: key}
	j := q.store.newJob(q, q.scope(), op)
	j.add(op, q.store.key(op), 0)
	return j
}

// checkIfIdle sends a silent server a job, which fails as a request's would.
func (q *queue) checkIfIdle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.probing || time.Since(q.heard) < idleAfter {
		return
	}
	q.heard = time.Now()
	j := q.lookAt(probeCounter, q.key)
	q.store.spawn(func() {
		if q.store.queueOf(j.keys[0]) != q {
			return // the server has lost its keys, or the queue is not in use
		}
		j.deadline, j.hurried = q.store.startWait(q.store.ctx), false
		defer q.store.endWait()
		q.submit(j)
		if done, _ := j.wait(context.Background()); !done {
			q.timedOut(j)
		}
	})
}

// watch probes the server that has key, until it answers in time or the store
// is closed. Probes overlap, so that one stuck on a dead connection does not
// hide the server's return. back is when it last returned.
func (q *queue) watch(key store.Digest, back time.Time) {
	s := q.store
	answers := make(chan error, maxProbes)
	out := 0
	probe := func() {
		if out < maxProbes && s.spawn(func() { answers <- q.probe(key) }) {
			out++
		}
	}
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	if time.Since(back) >= probeEvery { // a call that always fails, where probes do not, must not spin
		probe()
	}
	for attempt := 0; ; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
			if r, ok := s.base.(driver.Reconnecter); ok {
				r.Reconnect(q.shard, attempt)
			}
			attempt++
			probe()
		case err := <-answers:
			out--
			if q.probed(err); err == nil {
				return
			}
		}
	}
}

// probe writes, since a server that is read-only or out of memory still answers reads.
func (q *queue) probe(key store.Digest) error {
	s := q.store
	deadline := s.startWait(s.ctx)
	defer s.endWait()
	j := q.lookAt(probeCounter, key)
	j.ops[0].Verb = strategy.Charge
	took, err := newSender(q).send(j)
	if stalled := s.until(deadline).Sub(deadline.at); err == nil && took > s.Timeout+stalled {
		return s.errTimeout
	}
	return err
}

func (q *queue) probed(err error) {
	q.mu.Lock()
	tripped := q.down != nil
	q.mu.Unlock()
	if err == nil && tripped {
		q.prepare() // another kind of server may have taken over
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.trip(err)
		return
	}
	q.breaker = breaker{replies: q.replies + 1, heard: time.Now(), back: time.Now()}
	q.openUp()
	q.store.metrics.down.Add(-1)
	q.store.writer.hurry()
}
