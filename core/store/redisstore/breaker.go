package redisstore

import (
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	probeEvery = 250 * time.Millisecond
	maxProbes  = 24 // out at once; covers go-redis's default read timeout
)

// A breaker is a lane's view of its server's health. The lane's lock guards it.
type breaker struct {
	probing bool   // a call has failed, and no probe has succeeded since
	down    error  // why jobs fail at once; nil unless the breaker has tripped
	replies uint64 // that came in time
}

// record notes how a call for key went. One failure is often just a connection
// that had gone stale, so it is left to a probe to trip the breaker.
func (l *lane) record(err error, key store.Digest) {
	if err == nil {
		l.replies++
	} else {
		l.suspect(key)
	}
}

// timedOut trips the breaker if the server has been silent since j joined the
// lane. If it has answered others, j was only stuck behind them. An undo may
// have had little time left, and proves nothing.
func (l *lane) timedOut(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.replies == j.replies && !j.undoes {
		l.suspect(j.ops[0].Key)
		l.trip(errTimeout)
	}
}

// suspect probes key's server until it is well.
func (l *lane) suspect(key store.Digest) {
	if !l.probing && l.store.spawn(func() { l.watch(key) }) {
		l.probing = true
		l.store.meter.down.Add(1)
	}
}

// trip makes jobs fail at once, until a probe succeeds.
func (l *lane) trip(cause error) {
	if l.down == nil {
		l.workers = newWorkers()
		l.failQueue(cause)
	}
	l.down = cause
}

// probeCounter is written by probes, since a server that is read-only or out
// of memory still answers reads.
var probeCounter = store.NewCounter("", "probe", strategy.Limit{Kind: strategy.Cooldown, N: 1, Capacity: 1, Window: 1000})

// watch probes the server that has key, until it answers in time or the store
// is closed. Probes overlap, so that one stuck on a dead connection does not
// hide the server's return.
func (l *lane) watch(key store.Digest) {
	s := l.store
	op := store.Op{Op: strategy.Op{Verb: strategy.Charge, Cost: 1}, Counter: probeCounter, Key: key}
	answers := make(chan error, maxProbes)
	out := 0
	probe := func() {
		j := &job{ops: []store.Op{op}, keys: []string{s.names.key(&op)}, results: make([]strategy.Decision, 1)}
		if out < maxProbes && s.spawn(func() { answers <- newSender(s).send([]*job{j}) }) {
			out++
		}
	}
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	for probe(); ; {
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

func (l *lane) probed(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.trip(err)
		return
	}
	l.breaker = breaker{replies: l.replies + 1}
	l.store.meter.down.Add(-1)
}
