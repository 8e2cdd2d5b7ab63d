package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	maxSweepWidth = maxWorkers + 2 // one for the board, and one for the client's other users
	maxPings      = 64             // in a row
)

// sweepWidth leaves half of the client's connections to its other users.
func sweepWidth(client redis.UniversalClient) int {
	size := 2 * maxSweepWidth
	if c, ok := unwrap(client).(*redis.Client); ok {
		size = min(size, c.Options().PoolSize)
		if most := c.Options().MaxActiveConns; most > 0 {
			size = min(size, most)
		}
	}
	return max(size/2, 1)
}

// A sweep finds as many live connections as calls can use at once. The client hands
// out those that were used last, so the next calls get these.
type sweep struct {
	store *Store
	target
	width int

	// patience ends the trips' wait. By then the sweep is opening new connections,
	// which means that no closed one is left, or it is stuck.
	patience deadline
	clear    chan struct{} // says that the trips from before have their connections
	done     chan struct{}
}

func (w *sweep) run() {
	s := w.store
	client, ctx, cancel := s.wire(w.client)
	defer cancel()
	w.client = client
	// The pings would push an earlier trip on to a connection that they do not try.
	s.await(w.clear, s.deadlineIn(s.timeout/8))
	for again := true; again; {
		again = w.round(ctx) && time.Now().Before(s.until(w.patience))
	}
}

// round pings on different connections at once, and reports whether any was closed. Such
// a ping goes on until one answers, but that may be a connection that has been tried.
func (w *sweep) round(ctx context.Context) (metClosed bool) {
	var holding atomic.Int64
	all, latest := make(chan struct{}), w.store.deadlineIn(w.store.timeout/8)
	hold := func() {
		if holding.Add(1) == int64(w.width) {
			close(all)
		}
		w.store.await(all, latest)
	}
	var closed atomic.Bool
	var pings sync.WaitGroup
	for range w.width {
		pings.Go(func() {
			hold := sync.OnceFunc(hold)
			for n := 0; n < maxPings && isClosed(w.pingHolding(ctx, hold)); n++ {
				closed.Store(true)
			}
			hold() // if it got no connection, the others need not wait for it
		})
	}
	pings.Wait()
	return closed.Load()
}

// A target is the connections that a client has for key's server, on one route.
type target struct {
	client redis.UniversalClient
	key    string
	route  route
}

// ping makes a round trip with PTTL, as the store's ACL has no PING.
func (t target) ping(ctx context.Context) error {
	return t.send(ctx, redis.NewIntCmd(ctx, "pttl", t.key))
}

// pingHolding is ping, which calls hold when it has a connection. It needs the
// client of one server: a cluster's cannot route by such a key.
func (t target) pingHolding(ctx context.Context, hold func()) error {
	return t.send(ctx, redis.NewIntCmd(ctx, "pttl", &input{bytes: []byte(t.key), onWrite: hold}))
}

func (t target) send(ctx context.Context, cmd *redis.IntCmd) error {
	cmd.SetFirstKeyPos(1)
	if t.route == single {
		return t.client.Process(ctx, onceInt{cmd})
	}
	pipe := t.client.Pipeline()
	_ = pipe.Process(ctx, onceInt{cmd}) // Exec has the error
	_, err := pipe.Exec(ctx)
	return err
}
