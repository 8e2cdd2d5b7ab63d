package grpclimit_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/grpclimit"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/stores"
)

func TestCodesDriveRefundsAndBans(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		s := start(t, limits(newGate(t, core.Config{Store: open()},
			core.Rule{Name: "login", Limit: core.SlidingWindow(2, time.Minute), Refund: core.Succeeded, Ban: time.Hour}))...)
		for range 5 {
			s.expect(codes.OK, nil)
		}
		s.expect(codes.Unauthenticated, failing(codes.Unauthenticated))
		s.open().expect(codes.Unauthenticated, &pb.StreamingOutputCallRequest{ResponseStatus: failing(codes.Unauthenticated).ResponseStatus})
		time.Sleep(59 * time.Minute)
		s.expect(codes.ResourceExhausted, nil)
		time.Sleep(time.Minute)
		s.expect(codes.OK, nil)
	})
}

var recovering = grpc.ChainUnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (_ any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = status.Error(codes.DataLoss, cause.(string))
		}
	}()
	return next(ctx, r)
})

func TestOutcomes(t *testing.T) {
	returns := func(err error) func(context.Context) error { return func(context.Context) error { return err } }
	for name, c := range map[string]struct {
		work func(context.Context) error
		code codes.Code
		want []int // that Refund gets
	}{
		"ok":            {returns(nil), codes.OK, []int{200}},
		"not found":     {returns(status.Error(codes.NotFound, "")), codes.NotFound, []int{404}},
		"plain error":   {returns(errors.New("no")), codes.Unknown, []int{500}},
		"context error": {returns(context.DeadlineExceeded), codes.DeadlineExceeded, []int{504}},
		"odd code":      {returns(status.Error(99, "")), 99, []int{500}},
		"own outcome":   {func(ctx context.Context) error { core.Outcome(ctx, 401); return nil }, codes.OK, []int{401}},
		"panic":         {func(context.Context) error { panic("oops") }, codes.DataLoss, []int{500}},
		"client leaves": {func(ctx context.Context) error { <-ctx.Done(); time.Sleep(time.Second); return nil }, codes.DeadlineExceeded, nil},
	} {
		for _, timeout := range []time.Duration{0, time.Hour} {
			t.Run(name+"/"+timeout.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					statuses := make(chan int, 2)
					gate := newGate(t, core.Config{},
						core.Rule{Name: "api", Limit: once, Refund: func(status int) bool { statuses <- status; return true }},
						core.Rule{Name: "slots", Limit: core.Concurrency(1), Timeout: timeout})
					s := start(t, append([]grpc.ServerOption{recovering}, limits(gate)...)...)
					s.service.work = c.work
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					a := s.call(ctx, nil)
					time.Sleep(time.Minute)
					var got []int
					for len(statuses) > 0 {
						got = append(got, <-statuses)
					}
					if slots := gate.Limiter().Stats().Rules[1].Slots; a.Code() != c.code || !slices.Equal(got, c.want) || slots != 0 {
						t.Errorf("the client got %v and Refund %v, and %d slots are held", a.Err(), got, slots)
					}
				})
			})
		}
	}
}

func TestHandlerReachesItsPass(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		gate := newGate(t, core.Config{Store: open()},
			core.Rule{Name: "tokens", Limit: core.FixedWindow(100, time.Hour), Cost: func(*core.Request) int64 { return 40 }, Settle: true})
		s, remaining := start(t, limits(gate)...), make(chan int64, 4)
		s.service.work = func(ctx context.Context) error {
			pass, _ := grpclimit.Pass(ctx)
			pass.Done(http.StatusOK) // does nothing
			remaining <- pass.Remaining
			if err := core.Settle(ctx, "tokens", 5); err != nil {
				return err
			}
			usage, err := gate.Limiter().Peek(ctx, "tokens", grpclimit.Request(ctx, nil))
			remaining <- usage.Remaining
			return err
		}
		s.expect(codes.OK, nil)
		s.open().expect(codes.OK, nil)
		if got := []int64{<-remaining, <-remaining, <-remaining, <-remaining}; !slices.Equal(got, []int64{60, 95, 55, 90}) {
			t.Errorf("what remained was %v", got)
		}
		if _, ok := grpclimit.Pass(t.Context()); ok {
			t.Error("there is a pass outside a call")
		}
	})
}

func TestTimeoutAnswersWhileTheHandlerGoesOn(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		var log logtest.Buffer
		s := start(t, limits(newGate(t, core.Config{Store: open(), Logger: slog.New(slog.NewTextHandler(&log, nil))},
			core.Rule{Name: "slow", Limit: core.Concurrency(1), Timeout: time.Second}))...)
		s.dial(retrying)
		causes := make(chan error, 1)
		s.service.work = func(ctx context.Context) error {
			time.Sleep(5 * time.Second)
			causes <- context.Cause(ctx)
			panic("late")
		}
		began := time.Now()
		s.expect(codes.DeadlineExceeded, nil)
		if took := time.Since(began); took != time.Second || !strings.Contains(log.String(), "timed out") {
			t.Errorf("it took %v, and the log has %s", took, &log)
		}
		s.expect(codes.ResourceExhausted, nil) // the handler has its slot
		if refused, ok := errors.AsType[*core.RefusedError](<-causes); !ok || refused.Reason != core.ReasonTimeout {
			t.Errorf("the context ended with %v", refused)
		}
		time.Sleep(time.Second)
		if !strings.Contains(log.String(), "panic=late") {
			t.Errorf("the log has %s", &log)
		}

		// This handler is blocked in Recv.
		began = time.Now()
		if _, err := s.open().Recv(); status.Code(err) != codes.DeadlineExceeded || time.Since(began) != time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		time.Sleep(time.Second)
		s.open().finish()
	})
}

func TestWaitsKeepWithinTheDeadline(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		s := start(t, limits(newGate(t, core.Config{Store: open()}, core.Rule{Name: "api", Limit: core.TokenBucket(1, 10*time.Second), Wait: time.Minute}))...)
		began := time.Now()
		s.expect(codes.OK, nil)
		ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
		defer cancel()
		if a := s.call(ctx, nil); a.Code() != codes.ResourceExhausted || time.Since(began) != 0 {
			t.Errorf("after %v: %v", time.Since(began), a.Err())
		}
		s.expect(codes.OK, nil)
		if took := time.Since(began); took != 10*time.Second {
			t.Errorf("the turn came after %v", took)
		}
	})
}

func TestQueue(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		gate := newGate(t, core.Config{Store: open()}, core.Rule{Name: "jobs", Limit: core.Concurrency(1).Queue(1)})
		s := start(t, limits(gate)...)
		holder := s.open()
		holder.expect(codes.OK, nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if a := s.call(ctx, nil); a.Code() != codes.DeadlineExceeded {
			t.Error(a.Err())
		}
		time.Sleep(time.Second)

		var wg sync.WaitGroup
		wg.Go(func() {
			if a := s.call(t.Context(), nil); a.Code() != codes.OK {
				t.Error(a.Err())
			}
		})
		time.Sleep(time.Second)
		s.expect(codes.ResourceExhausted, nil)
		holder.cancel()
		wg.Wait()
		if calls := s.service.calls.Load(); calls != 2 {
			t.Errorf("the handlers ran %d times", calls)
		}
	})
}

func TestAdaptiveLearnsOnlyFromSuccesses(t *testing.T) {
	for code, want := range map[codes.Code]time.Duration{codes.OK: 50 * time.Millisecond, codes.Internal: 0} {
		synctest.Test(t, func(t *testing.T) {
			gate := newGate(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive()})
			s := start(t, limits(gate)...)
			s.service.work = func(context.Context) error { time.Sleep(50 * time.Millisecond); return nil }
			for range 100 {
				s.expect(code, failing(code))
			}
			if got := gate.Limiter().Stats().Rules[0].Adaptive.Baseline; got.Round(time.Millisecond) != want {
				t.Errorf("after %v the baseline is %v", code, got)
			}
		})
	}
}

func TestStackedInterceptorsChargeOnce(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		rules := []core.Rule{
			{Name: "api", Limit: core.FixedWindow(3, time.Hour), Refund: func(status int) bool { return status == 404 }},
			{Name: "slots", Limit: core.Concurrency(1)},
			{Name: "messages", Events: []string{core.MessageEvent}, Limit: core.FixedWindow(2, time.Hour), Key: core.ByConnection()},
		}
		outer := newGate(t, core.Config{Store: open()}, rules...)
		between := anotherGate(t, outer.Limiter(), core.Rule{Name: "wide", Limit: core.FixedWindow(99, time.Hour)})
		s := start(t, limits(outer, outer, between, anotherGate(t, outer.Limiter(), rules...))...)
		s.expect(codes.NotFound, failing(codes.NotFound))
		if h := s.expect(codes.OK, nil).header; !slices.Equal(h["x-ratelimit-remaining"], []string{"2"}) {
			t.Errorf("the header is %v", h)
		}
		stream := s.open()
		stream.expect(codes.OK, nil)
		stream.expect(codes.OK, nil)
		stream.expect(codes.ResourceExhausted, nil)
		s.expect(codes.OK, nil)
		if a := s.expect(codes.ResourceExhausted, nil); len(a.trailer["grpc-retry-pushback-ms"]) != 1 {
			t.Errorf("the trailer is %v", a.trailer)
		}
	})
}

func TestCallsThatAHandlerDispatchesAreCharged(t *testing.T) {
	interceptor := grpclimit.Unary(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: core.SlidingWindow(3, time.Hour)}))
	var got []codes.Code
	_, err := interceptor(incoming(), nil, &grpc.UnaryServerInfo{FullMethod: "/a.B/Batch"}, func(ctx context.Context, _ any) (any, error) {
		for range 3 {
			_, err := interceptor(ctx, nil, &grpc.UnaryServerInfo{FullMethod: unaryMethod}, echo)
			got = append(got, status.Code(err))
		}
		return nil, nil
	})
	if err != nil || !slices.Equal(got, []codes.Code{codes.OK, codes.OK, codes.ResourceExhausted}) {
		t.Error(got, err)
	}
}
