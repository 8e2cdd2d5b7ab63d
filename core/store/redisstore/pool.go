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

const (
	// Servers close a connection after a second or more of silence.
	maxUnchecked = 500 * time.Millisecond
	maxPings     = 64
)

// A pool keeps a lane's calls off connections that the server has closed.
//
// go-redis notices that on a plain connection, but not under TLS. A call that meets
// one cannot be told from a call whose reply was lost, so it cannot be sent again. So
// after a pause, harmless commands go first, until one finds a connection that lives.
type pool struct {
	timeout time.Duration
	tls     bool
	// turn is held from a trip's check until its command is written, so that no
	// other trip takes the connection that the check has found.
	turn sync.Mutex

	mu       sync.Mutex
	closes   bool          // a call has met a closed connection, as with a Dialer's own TLS
	quickest time.Duration // of the round trips; 0 before the first
	// The client takes the connection that was used last, so the nth call that is out
	// gets one that has been idle since there were last n.
	single, pipelined depths
}

type depths struct {
	out  int
	used [maxWorkers]time.Time
}

// A trip is one use of a connection.
type trip struct {
	pool   *pool
	depths *depths
	start  time.Time
	// written gives up the turn. It may be called more than once.
	written func()
}

// enter makes ready for a round trip to key's server. The caller must end the trip.
func (p *pool) enter(ctx context.Context, client redis.UniversalClient, key string, pipelined bool) trip {
	t := trip{p, &p.single, time.Now(), func() {}}
	if pipelined {
		t.depths = &p.pipelined
	}
	p.mu.Lock()
	idle := t.start.Sub(t.depths.used[min(t.depths.out, maxWorkers-1)])
	t.depths.out++
	quickest := p.quickest
	wary := (p.tls || p.closes) && 3*p.quickest < p.timeout
	p.mu.Unlock()
	if wary {
		t.written = p.takeTurn()
	}
	if wary && (idle > maxUnchecked || p.tls && idle > 10*quickest) {
		for n := 0; n < maxPings && isClosed(ping(ctx, client, key, pipelined)); {
			n++
		}
		t.start = time.Now()
	}
	return t
}

// takeTurn does not wait long, as the trip that has the turn may be stuck.
func (p *pool) takeTurn() (giveUp func()) {
	for start := time.Now(); !p.turn.TryLock(); time.Sleep(50 * time.Microsecond) {
		if time.Since(start) > min(p.timeout/8, 25*time.Millisecond) {
			return func() {}
		}
	}
	return sync.OnceFunc(p.turn.Unlock)
}

// end notes how the trip went, and returns how long it took.
func (t trip) end(err error) time.Duration {
	t.written()
	p, now := t.pool, time.Now()
	took := now.Sub(t.start)
	p.mu.Lock()
	defer p.mu.Unlock()
	t.depths.out--
	if isClosed(err) {
		p.closes, p.single.used, p.pipelined.used = true, [maxWorkers]time.Time{}, [maxWorkers]time.Time{}
	} else if err == nil {
		t.depths.used[min(t.depths.out, maxWorkers-1)] = now
		if p.quickest == 0 || took < p.quickest {
			p.quickest = took
		}
	}
	return took
}

func isClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// ping makes a round trip to key's server with PTTL, as the store's ACL has no PING.
func ping(ctx context.Context, client redis.UniversalClient, key string, pipelined bool) error {
	cmd := onceInt{redis.NewIntCmd(ctx, "pttl", key)}
	cmd.SetFirstKeyPos(1)
	if !pipelined {
		return client.Process(ctx, cmd)
	}
	pipe := client.Pipeline()
	_ = pipe.Process(ctx, cmd) // Exec has the error
	_, err := pipe.Exec(ctx)
	return err
}
