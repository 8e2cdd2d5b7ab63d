package redisstore

import (
	"context"
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// Servers close a connection after a second or more of silence.
const maxUnchecked = 500 * time.Millisecond

// A pool keeps a lane's calls off connections that the server has closed.
//
// go-redis notices that on a plain connection, but not under TLS. A call that meets
// one cannot be told from a call whose reply was lost, so it cannot be sent again. Nor
// can it choose its connection. So calls go only soon after a [sweep] has tried all
// that they may get.
type pool struct {
	store  *Store
	server redis.UniversalClient
	tls    bool

	mu       sync.Mutex
	closes   bool          // a call has met a closed connection, as with a Dialer's own TLS
	quickest time.Duration // of the round trips; 0 before the first
	used     time.Time     // when the last one ended
	swept    [2]time.Time  // for each route
	sweep    *sweep        // the one that is out, or nil
	taking   int           // trips that may go, and have no connection yet
}

// A route is the way that commands take. go-redis may keep connections apart for each.
type route int

const (
	single route = iota
	pipelined
)

// A trip is one use of a connection.
type trip struct {
	pool  *pool
	start time.Time
	// written says that the trip has its connection. It may be called more than once.
	written func()
}

// enter makes ready for a round trip. The caller must end the trip.
func (p *pool) enter(ctx context.Context, to target) trip {
	p.mu.Lock()
	wary := (p.tls || p.closes) && 3*p.quickest < p.store.timeout
	quiet := p.tls && time.Since(p.used) > 10*p.quickest
	p.mu.Unlock()
	if !wary {
		return trip{p, time.Now(), func() {}}
	}
	written, waited := p.admit(to)
	// A server that restarts closes every connection, however short the pause.
	if quiet && !waited && isClosed(to.ping(ctx)) {
		written()
		p.doubt()
		written, _ = p.admit(to)
	}
	return trip{p, time.Now(), written}
}

// admit starts a sweep if one is due, and waits for any that is out.
func (p *pool) admit(to target) (written func(), waited bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if p.sweep == nil && time.Since(p.swept[to.route]) > maxUnchecked {
			p.startSweep(to)
		}
		w := p.sweep
		if w == nil {
			break
		}
		p.mu.Unlock()
		ended := p.store.await(w.done, w.patience)
		p.mu.Lock()
		if waited = true; !ended {
			break
		}
	}
	p.taking++
	return sync.OnceFunc(p.taken), waited
}

func (p *pool) startSweep(to target) {
	s := p.store
	w := &sweep{
		store: s, target: target{p.server, to.key, to.route}, width: sweepWidth(p.server),
		patience: s.deadlineIn(s.timeout/4 + p.quickest),
		clear:    make(chan struct{}, 1),
		done:     make(chan struct{}),
	}
	if p.taking == 0 {
		w.clear <- struct{}{}
	}
	if s.spawn(func() {
		w.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.sweep, p.swept[to.route] = nil, time.Now()
		close(w.done)
	}) {
		p.sweep = w
	}
}

func (p *pool) taken() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taking--; p.taking == 0 && p.sweep != nil {
		select {
		case p.sweep.clear <- struct{}{}:
		default:
		}
	}
}

// doubt notes a closed connection, which seldom comes alone.
func (p *pool) doubt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closes = true
	clear(p.swept[:])
}

// end notes how the trip went, and returns how long it took.
func (t trip) end(err error) time.Duration {
	t.written()
	p, now := t.pool, time.Now()
	took := now.Sub(t.start)
	if isClosed(err) {
		p.doubt()
	} else if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.used = now; p.quickest == 0 || took < p.quickest {
			p.quickest = took
		}
	}
	return took
}

func isClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
