package redisstore

import (
	"crypto/rand"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/strategy"
)

// A grain says which keys one script call may touch together.
type grain uint32

const (
	byServer grain = iota // all that the lane carries
	byTag                 // those of one digest, which is their hash tag
	byKey                 // no two
)

// group returns what key has in common with the others of its call.
func (g grain) group(key string) string {
	switch g {
	case byServer:
		return ""
	case byTag:
		return key[:strings.IndexByte(key, '}')]
	}
	return key
}

// A survey finds a lane's grain. One endpoint may have many servers behind it, and
// a proxy runs a script on its first key's server with no error, whatever the other
// keys. So the survey writes keys in one call, and then looks for each where it belongs.
// The lane's lock guards it.
type survey struct {
	open    bool      // jobs may go, as the first survey is over
	sharded bool      // the grain has been found to be finer than byServer, for good
	running bool      // in the background
	retryAt time.Time // zero unless the last has failed
}

const (
	// surveyKeys of each kind land on the right one of two shards, by chance, once in 2^31.
	surveyKeys  = 32
	retrySurvey = 5 * time.Second
)

var surveyCounters = func() (counters [surveyKeys]*store.Counter) {
	limit := strategy.Limit{Kind: strategy.Cooldown, N: 1, Capacity: 1, Window: time.Minute.Microseconds()}
	for i := range counters {
		counters[i] = store.NewCounter(strconv.Itoa(i), "survey", limit)
	}
	return counters
}()

func (l *lane) grain() grain { return grain(l.split.Load()) }

// learn makes the lane's grain g or finer, for good.
func (l *lane) learn(g grain) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sharded {
		g = max(g, l.grain())
	}
	l.split.Store(uint32(g))
	l.sharded, l.retryAt = g > byServer, time.Time{}
}

// openUp lets jobs go. The caller holds the lock.
func (l *lane) openUp() {
	if !l.open {
		l.open = true
		if len(l.queue) > 0 {
			l.callWorker()
		}
	}
}

// surveyIfDue starts a lane's first survey, or another after one has failed.
// The caller holds the lock.
func (l *lane) surveyIfDue() {
	if !l.running && (!l.open || !l.retryAt.IsZero() && time.Now().After(l.retryAt)) {
		l.running = l.store.spawn(func() {
			l.runSurvey()
			l.endSurvey()
		})
	}
}

func (l *lane) endSurvey() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = false
	l.openUp()
}

// runSurvey sets the lane's grain. Until a survey succeeds, no keys are mixed.
func (l *lane) runSurvey() {
	l.mu.Lock()
	sharded := l.sharded
	l.mu.Unlock()
	if sharded {
		return
	}
	g, err := l.findGrain()
	if err == nil {
		l.learn(g)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.sharded {
		l.split.Store(uint32(byKey))
		l.retryAt = time.Now().Add(retrySurvey)
	}
}

func (l *lane) findGrain() (grain, error) {
	s := l.store
	client, ctx, cancel := s.wire(l.server())
	defer cancel()

	// The first half of the keys share a digest, and the others have their own.
	j := new(job)
	var digest store.Digest
	for i := range 2 * surveyKeys {
		if i == 0 || i >= surveyKeys {
			_, _ = rand.Read(digest[:]) // it never fails
		}
		op := store.Op{Op: strategy.Op{Verb: strategy.Charge, Cost: 1}, Counter: surveyCounters[i%surveyKeys], Key: digest}
		j.add(&op, s.names.key(&op), i)
	}
	c := &call{jobs: []*job{j}}
	trip := l.pool.enter(ctx, target{client, j.keys[0], single})
	newSender(l).run(ctx, client, []*call{c}, "eval")
	trip.end(c.err)
	switch {
	case crossesSlots(c.err):
		return byTag, nil
	case c.err != nil:
		return 0, c.err
	}

	pipe := client.Pipeline()
	var deleted []*redis.IntCmd
	for _, key := range j.keys {
		cmd := redis.NewIntCmd(ctx, "del", key)
		cmd.SetFirstKeyPos(1)
		deleted = append(deleted, cmd)
		_ = pipe.Process(ctx, onceInt{cmd}) // Exec has the error
	}
	trip = l.pool.enter(ctx, target{client, j.keys[0], pipelined})
	_, err := pipe.Exec(ctx)
	if trip.end(err); err != nil {
		return 0, err
	}
	for i, cmd := range deleted {
		switch {
		case cmd.Val() == 1:
		case i < surveyKeys:
			return byKey, nil
		default:
			return byTag, nil
		}
	}
	return byServer, nil
}

// onceInt is [once] for a command whose reply is a number.
type onceInt struct{ *redis.IntCmd }

func (onceInt) NoRetry() bool { return true }
