package redisstore_test

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/redistest"
)

// direct reports whether ctx is a direct call's. A worker's outlasts its callers.
func direct(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= timeout
}

// calm makes enough lone calls for the next to be direct.
func (r *replica) calm() {
	for i := range redisstore.CalmCalls {
		r.enter(fmt.Sprint("calm", i))
	}
}

func TestOnlyACalmLaneIsDirect(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed))
		r.calm()
		want(t, "direct calls at first", w.directs.Load(), 0)
		want(t, "admitted", r.admitted("u", 10), 10)
		want(t, "direct calls when calm", w.directs.Load(), 10)

		slot := spend(hourly("slots", strategy.Concurrency, 1), "k")
		slot.Receipt = 1
		_, err := apply(t.Context(), r.store, slot)
		want(t, "a slot's error", err, nil)
		hurried, cancel := context.WithTimeout(t.Context(), timeout/2)
		defer cancel()
		_, err = apply(hurried, r.store, spend(thousand, "k"))
		want(t, "a hurried caller's error", err, nil)
		want(t, "direct calls for a slot or a hurried caller", w.directs.Load(), 10)

		w.slow(roundTrip)
		want(t, "admitted of many", r.flood("v"), 10)
		want(t, "admitted of a slow server", r.admitted("w", 10), 10)
		want(t, "direct calls once it is slow", w.directs.Load(), 11)
	})
}

func TestLongTimeoutIsNeverDirect(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, redisstore.Config{Timeout: time.Minute}, tenAnHour(core.FailClosed))
		r.calm()
		w.slow(5 * time.Second)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		want(t, "wait", timed(func() { _, _ = r.gate.Enter(ctx, user("u")) }), time.Millisecond)
	})
}

func TestDirectCallTimesOut(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		r.calm()
		want(t, "admitted before", r.admitted("u", 4), 4)
		time.Sleep(time.Second)
		w.slow(5 * time.Second)
		want(t, "the first wait", timed(func() { r.enter("u") }), timeout)
		want(t, "direct calls", w.directs.Load(), 5)
		want(t, "later waits", timed(func() { want(t, "admitted in the outage", r.admitted("u", 10), 5) }), 0)

		w.slow(0)
		time.Sleep(500 * time.Millisecond)
		r.calm()
		want(t, "admitted after", r.admitted("after", 10), 10)
		want(t, "direct calls after", w.directs.Load(), 15)
		r.wantLog(1, 1)
	})
}

func TestDirectCallerThatLeavesSpendsNothing(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed))
		r.calm()
		w.slow(roundTrip)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		_, err := r.gate.Enter(ctx, user("u"))
		want(t, "error", err, context.Canceled)
		want(t, "direct calls", w.directs.Load(), 1)
		time.Sleep(time.Second)
		want(t, "used", r.used("api", "u"), 0)
		r.wantLog(0, 0)
	})
}

type blindLimiter struct{}

func (blindLimiter) Allow() error       { return nil }
func (blindLimiter) ReportResult(error) {}

func TestClientThatMayOverstayIsNeverDirect(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	for name, options := range map[string]*redis.Options{
		"OnConnect":           {OnConnect: func(context.Context, *redis.Conn) error { return nil }},
		"Limiter":             {Limiter: blindLimiter{}},
		"no deadlines":        {ReadTimeout: -2, WriteTimeout: -2},
		"CredentialsProvider": {CredentialsProvider: func() (string, string) { return "", "" }},
	} {
		options.Addr = server.Addr
		w := &wire{Client: closing(t, redis.NewClient(options))}
		w.AddHook(around(w.carry))
		w.AddHook(bridge(t))
		synctest.Test(t, func(t *testing.T) {
			r := newReplica(t, w.Client, impatient, tenAnHour(core.FailClosed))
			r.calm()
			want(t, "admitted with "+name, r.admitted(name, 10), 10)
			want(t, "direct calls with "+name, w.directs.Load(), 0)
		})
	}
}

// A watchedConn tells how long its latest read may wait.
type watchedConn struct {
	net.Conn
	deadline *atomic.Pointer[time.Time]
}

func (c watchedConn) SetReadDeadline(deadline time.Time) error {
	if !deadline.IsZero() {
		c.deadline.Store(&deadline)
	}
	return c.Conn.SetReadDeadline(deadline)
}

// Here nothing but go-redis ends the wait: for a reply, a new connection's
// handshake, or a place in the pool. It is not parallel, so that calls are quick.
func TestFrozenServerEndsADirectCall(t *testing.T) {
	for name, before := range map[string]func(*testing.T, *redistest.Server, *redis.Client){
		"reply": func(*testing.T, *redistest.Server, *redis.Client) {},
		"handshake": func(t *testing.T, _ *redistest.Server, client *redis.Client) {
			_ = client.WithTimeout(time.Millisecond).Do(t.Context(), "blpop", "none", 0).Err() // drops the connection
			want(t, "connections", client.PoolStats().TotalConns, 0)
		},
		"pool": func(t *testing.T, _ *redistest.Server, client *redis.Client) {
			only := client.Conn()
			t.Cleanup(func() { _ = only.Close() })
			want(t, "PING", only.Ping(t.Context()).Err(), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := redistest.Start(t)
			defer server.Thaw()
			var reading atomic.Pointer[time.Time]
			client := closing(t, redis.NewClient(&redis.Options{
				Addr: server.Addr, PoolSize: 1, PoolTimeout: time.Minute, ReadTimeout: -1, MaxRetries: -1,
				Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
					conn, err := new(net.Dialer).DialContext(ctx, network, addr)
					return watchedConn{conn, &reading}, err
				},
			}))
			var frozen atomic.Bool
			client.AddHook(around(func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
				if cmds[0].Name() != "evalsha" || !direct(ctx) || frozen.Swap(true) {
					return send(ctx)
				}
				before(t, server, client)
				server.Freeze()
				reading.Store(new(time.Time))
				err := send(ctx)
				if deadline, _ := ctx.Deadline(); err == nil || reading.Load().After(deadline) || time.Since(deadline) > tooLong {
					t.Errorf("a call that was due by %v could read until %v, and ended with %v", deadline, reading.Load(), err)
				}
				return err
			}))
			r := newReplica(t, client, impatient, perUser("api", core.TokenBucket(1e9, time.Hour)))
			redistest.Eventually(t, "a call is direct", func() bool {
				r.calm()
				return frozen.Load()
			})
			want(t, "degraded", r.store.Stats().Degraded, true)
			want(t, "the client's own ContextTimeoutEnabled", client.Options().ContextTimeoutEnabled, false)
		})
	}
}
