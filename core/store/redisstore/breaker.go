package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	probeEvery = 250 * time.Millisecond
	maxProbes  = 24 // out at once; covers go-redis's default read timeout
	// idleAfter is how long a server's last answer vouches for it.
	idleAfter = time.Second
)

// A breaker is a lane's view of its server's health. The lane's lock guards it.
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
func (l *lane) record(took time.Duration, err error) {
	switch {
	case err != nil:
		l.suspect()
	case took <= l.store.timeout:
		l.replies, l.heard = l.replies+1, time.Now()
	}
}

// timedOut trips the breaker, and reports true, if the server has been silent since
// j joined the lane. If it has answered others, j was only stuck behind them. If stalls
// have used up all that a wait allows for them, the process may have missed the answer.
func (l *lane) timedOut(j *job) bool {
	starved := l.store.stalls.totalNow()-j.deadline.stalled >= l.store.wireTimeout()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.replies == j.replies && !j.hurried && !starved {
		l.suspect()
		l.trip(errTimeout)
	}
	return l.down != nil
}

// suspect probes the server until it is well.
func (l *lane) suspect() {
	if key, back := l.key, l.back; !l.probing && l.store.spawn(func() { l.watch(key, back) }) {
		l.probing = true
		l.store.meter.down.Add(1)
	}
}

// trip makes jobs fail at once, until a probe succeeds. Those jobs have not run,
// whatever became of the call that failed with cause.
func (l *lane) trip(cause error) {
	if doubt, ok := errors.AsType[doubtError](cause); ok {
		cause = doubt.error
	}
	if l.down == nil {
		l.workers = newWorkers()
		l.failQueue(cause)
	}
	l.down = cause
}

func (l *lane) isDown() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.down != nil
}

// tryAgain lets jobs through until the next failure.
func (l *lane) tryAgain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = nil
}

var probeCounter = store.NewCounter("", "probe", strategy.Limit{Kind: strategy.Cooldown, N: 1, Capacity: 1, Window: 1000})

// probeJob returns a job for the lane's server that concerns no client.
func (l *lane) probeJob(verb strategy.Verb, key store.Digest) *job {
	op := store.Op{Op: strategy.Op{Verb: verb, Cost: 1}, Counter: probeCounter, Key: key}
	j := l.store.newJob(l, byKey, l.store.names.key(&op))
	j.add(&op, j.group, 0)
	return j
}

// checkIfIdle sends a silent server a job, which fails as a request's would.
func (l *lane) checkIfIdle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.probing || time.Since(l.heard) < idleAfter {
		return
	}
	l.heard = time.Now()
	j := l.probeJob(strategy.Check, l.key)
	l.store.spawn(func() {
		if l.store.router.lane(j.keys[0]) != l {
			return // the server has lost its keys, or the lane is not in use
		}
		j.deadline, j.hurried = l.store.startWait(l.store.ctx), false
		defer l.store.endWait()
		l.submit(j)
		if done, _ := j.wait(context.Background()); !done {
			l.timedOut(j)
		}
	})
}

// watch probes the server that has key, until it answers in time or the store
// is closed. Probes overlap, so that one stuck on a dead connection does not
// hide the server's return. back is when it last returned.
func (l *lane) watch(key store.Digest, back time.Time) {
	s := l.store
	answers := make(chan error, maxProbes)
	out := 0
	probe := func() {
		if out < maxProbes && s.spawn(func() { answers <- l.probe(key) }) {
			out++
		}
	}
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	if time.Since(back) >= probeEvery { // a call that always fails, where probes do not, must not spin
		probe()
	}
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
			s.router.reload()
			probe()
		case err := <-answers:
			out--
			if l.probed(err); err == nil {
				return
			}
		}
	}
}

// probe writes, since a server that is read-only or out of memory still answers reads.
func (l *lane) probe(key store.Digest) error {
	s := l.store
	deadline := s.startWait(s.ctx)
	defer s.endWait()
	took, err := newSender(l).send([]*job{l.probeJob(strategy.Charge, key)})
	if stalled := s.until(deadline).Sub(deadline.at); err == nil && took > s.timeout+stalled {
		return errTimeout
	}
	return err
}

func (l *lane) probed(err error) {
	l.mu.Lock()
	tripped := l.down != nil
	l.mu.Unlock()
	if err == nil && tripped {
		l.runSurvey() // another kind of server may have taken over
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.trip(err)
		return
	}
	l.breaker = breaker{replies: l.replies + 1, heard: time.Now(), back: time.Now()}
	l.openUp()
	l.store.meter.down.Add(-1)
	l.store.writer.hurry()
}
