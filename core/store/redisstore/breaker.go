package redisstore

import (
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

const (
	// One failed call is often just a connection that had gone stale.
	failuresToTrip = 2

	probeEvery = 250 * time.Millisecond
	maxProbes  = 24 // out at once; covers go-redis's default read timeout
)

// A breaker is a lane's view of its server's health. The lane's lock guards it.
type breaker struct {
	down     error // why jobs fail at once; nil while the server is up
	failures int   // in a row
	replies  uint64
}

// record notes how a call for key went.
func (l *lane) record(err error, key store.Digest) {
	if err == nil {
		l.failures = 0
		l.replies++
	} else if l.failures++; l.failures >= failuresToTrip {
		l.trip(err, key)
	}
}

// timedOut trips the breaker if the server has been silent since j joined the
// lane. If it has answered others, j was only stuck behind them. A job that
// decides nothing may be an undo that had little time left, and proves nothing.
func (l *lane) timedOut(j *job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.replies == j.replies && j.decides {
		l.trip(errTimeout, j.ops[0].Key)
	}
}

// trip makes jobs fail at once, until a probe of key's server succeeds.
func (l *lane) trip(cause error, key store.Digest) {
	if l.down != nil {
		return
	}
	l.down, l.crew = cause, newCrew()
	l.failQueue(cause)
	l.store.meter.down.Add(1)
	l.store.spawn(func() {
		if l.store.awaitServer(key) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.breaker = breaker{replies: l.replies + 1}
			l.store.meter.down.Add(-1)
		}
	})
}

// probeCounter is written by probes, since a server that is read-only or out
// of memory still answers reads.
var probeCounter = store.NewCounter("", "probe", strategy.Limit{Kind: strategy.Cooldown, N: 1, Capacity: 1, Window: 1000})

// awaitServer probes the server that has key, and reports whether it came back
// before the store was closed. Probes overlap, so that one stuck on a
// dead connection does not hide the server's return.
func (s *Store) awaitServer(key store.Digest) bool {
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
			return false
		case <-ticker.C:
			s.router.reload()
			probe()
		case err := <-answers:
			if out--; err == nil {
				return true
			}
		}
	}
}
