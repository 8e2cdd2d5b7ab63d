package redisstore_test

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"io"
	"slices"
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
	// A call's way back into the bubble is made outside, so that it belongs to none.
	calls, ways := make(chan func()), make(chan chan func())
	go func() {
		for {
			select {
			case ways <- make(chan func()):
			case call, open := <-calls:
				if !open {
					return
				}
				go call()
			}
		}
	}()
	t.Cleanup(func() { close(calls) })
	return func(_ context.Context, cmds []redis.Cmder, send func(context.Context) error) (err error) {
		back := <-ways
		for _, cmd := range cmds {
			args := cmd.Args()
			if last, ok := args[len(args)-1].(encoding.BinaryMarshaler); ok {
				args[len(args)-1] = inBubble{last, back}
			}
		}
		calls <- func() {
			defer close(back)
			err = send(context.Background())
		}
		for f := range back {
			f()
		}
		return err
	}
}

// inBubble marshals an argument in its bubble, whose channels that may use.
type inBubble struct {
	argument encoding.BinaryMarshaler
	back     chan<- func()
}

func (b inBubble) MarshalBinary() (data []byte, err error) {
	done := make(chan struct{})
	b.back <- func() {
		defer close(done)
		data, err = b.argument.MarshalBinary()
	}
	<-done
	return data, err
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

	intercept atomic.Pointer[around] // if set, wraps the calls that the faults above let through
}

// keys is keysOf for the wire's server.
func (w *wire) keys() []string {
	return slices.DeleteFunc(w.Keys(context.Background(), "*").Val(), isMarker)
}

func (w *wire) slow(d time.Duration) { w.delay.Store(int64(d)) }

func (w *wire) carry(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
	ctx = context.WithoutCancel(ctx)
	if cmds[0].Name() == "evalsha" && !isMarker(fmt.Sprint(cmds[0].Args()[3])) {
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
	if intercept := w.intercept.Load(); intercept != nil {
		return (*intercept)(ctx, cmds, send)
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
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storetest.Start))
		test(t, w)
	})
}
