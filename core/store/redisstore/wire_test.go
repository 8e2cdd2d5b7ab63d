package redisstore_test

import (
	"context"
	"encoding"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core/store/storetest"
	"github.com/sluice/sluice/internal/redistest"
)

// around is a go-redis hook that wraps each round trip.
type around func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error

func (around) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f around) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return f(ctx, []redis.Cmder{cmd}, func(ctx context.Context) error { return next(ctx, cmd) })
	}
}

func (f around) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return f(ctx, cmds, func(ctx context.Context) error { return next(ctx, cmds) })
	}
}

// bridge returns a hook that lets a synctest bubble use a client made outside
// it. A client's own goroutines, such as Sentinel's subscription, would stop a
// bubble's clock.
func bridge(t *testing.T) around {
	calls := make(chan func())
	go func() {
		for call := range calls {
			go call()
		}
	}()
	t.Cleanup(func() { close(calls) })
	return func(_ context.Context, _ []redis.Cmder, send func(context.Context) error) (err error) {
		var out sync.Mutex // unlike a channel, it belongs to no bubble
		out.Lock()
		calls <- func() {
			defer out.Unlock()
			err = send(context.Background())
		}
		out.Lock()
		defer out.Unlock()
		return err
	}
}

// A wire leads from a bubble to a real Redis that follows the bubble's clock.
type wire struct {
	*redis.Client
	admin     *redis.Client // runs other scripts, on the server's own clock
	delay     atomic.Int64  // before a call reaches Redis
	cut       atomic.Bool   // calls fail at once
	loseReply atomic.Bool   // the next call runs, and fails a round trip later
	swallow   atomic.Bool   // calls are written, and never arrive
	calls     atomic.Int64  // of EVALSHA
}

func (w *wire) slow(d time.Duration) { w.delay.Store(int64(d)) }

func (w *wire) carry(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
	if cmds[0].Name() == "evalsha" {
		if w.cut.Load() {
			return errors.New("the wire is cut")
		}
		if args := cmds[0].Args(); w.swallow.Load() {
			_, _ = args[len(args)-1].(encoding.BinaryMarshaler).MarshalBinary()
			return io.EOF
		}
		if w.loseReply.Swap(false) {
			_ = send(ctx)
			time.Sleep(roundTrip)
			return io.EOF
		}
		w.calls.Add(1)
		time.Sleep(time.Duration(w.delay.Load()))
	}
	return send(ctx)
}

// onWire runs test in a bubble, where waits are exact and cost nothing.
func onWire(t *testing.T, test func(*testing.T, *wire)) {
	t.Parallel()
	server := redistest.Start(t)
	w := &wire{Client: server.Client(t), admin: server.Client(t)}
	w.admin.AddHook(bridge(t))
	w.AddHook(around(w.carry))
	w.AddHook(redistest.Clock(time.Now))
	w.AddHook(bridge(t))
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		test(t, w)
	})
}
