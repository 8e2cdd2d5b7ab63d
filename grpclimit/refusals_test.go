package grpclimit_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/grpclimit"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

var retrying = grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {
	"maxAttempts": 3, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1,
	"retryableStatusCodes": ["RESOURCE_EXHAUSTED", "UNAVAILABLE"]}}]}`)

func TestRefusal(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		s := start(t, limits(newGate(t, core.Config{Store: open()}, core.Rule{Name: "api", Limit: core.TokenBucket(2, 20*time.Second), Key: core.ByBearer()}))...)
		token := []string{"authorization", "Bearer hunter2"}
		for _, remaining := range []string{"1", "0"} {
			a := s.expect(codes.OK, nil, token...)
			if !slices.Equal(a.header["x-ratelimit-remaining"], []string{remaining}) || !slices.Equal(a.header["x-ratelimit-limit"], []string{"2"}) || len(a.trailer) > 0 {
				t.Errorf("header %v, trailer %v", a.header, a.trailer)
			}
		}
		waits := map[int]bool{}
		for range 20 {
			a := s.expect(codes.ResourceExhausted, nil, token...)
			if got := detail[*errdetails.RetryInfo](a.Status).GetRetryDelay().AsDuration(); got != 10*time.Second {
				t.Errorf("RetryInfo says %v", got)
			}
			if v := detail[*errdetails.QuotaFailure](a.Status).GetViolations(); len(v) != 1 || v[0].Subject != "rule:api" || v[0].Description != "Too many requests." {
				t.Errorf("QuotaFailure says %v", v)
			}
			if len(a.header) > 0 || !slices.Equal(a.trailer["x-ratelimit-remaining"], []string{"0"}) || !slices.Equal(a.trailer["retry-after"], []string{"10"}) {
				t.Errorf("header %v, trailer %v", a.header, a.trailer)
			}
			if text := fmt.Sprint(a.Proto(), a.trailer); strings.Contains(text, "hunter2") || strings.Contains(text, "192.0.2.1") {
				t.Errorf("the key shows in %s", text)
			}
			wait, _ := strconv.Atoi(a.pushback())
			if waits[wait] = true; wait < 10_000 || wait > 11_000 {
				t.Errorf("the pushback is %q", a.pushback())
			}
		}
		if len(waits) < 10 || s.service.calls.Load() != 2 {
			t.Errorf("the pushbacks were %v, and the handler ran %d times", waits, s.service.calls.Load())
		}
		s.expect(codes.OK, nil, "authorization", "Bearer other")
	})
}

func TestCodes(t *testing.T) {
	once := core.FixedWindow(1, time.Hour)
	costs := func(n int64) func(*core.Request) int64 { return func(*core.Request) int64 { return n } }
	for name, c := range map[string]struct {
		config           core.Config
		rule             core.Rule
		code             codes.Code
		reason, pushback string
		quota            bool
	}{
		"ban":        {rule: core.Rule{Limit: once, Ban: time.Hour}, code: codes.ResourceExhausted, reason: "BANNED", pushback: "-1", quota: true},
		"never fits": {rule: core.Rule{Limit: once, Cost: costs(2)}, code: codes.ResourceExhausted, reason: "NEVER_FITS", pushback: "-1", quota: true},
		"deny":       {config: core.Config{Deny: []string{"192.0.2.0/24"}}, rule: core.Rule{Limit: once}, code: codes.PermissionDenied, reason: "DENIED"},
		"bad cost":   {rule: core.Rule{Limit: once, Cost: costs(-1)}, code: codes.InvalidArgument, reason: "BAD_REQUEST"},
		"too large":  {config: core.Config{MaxBody: 50}, rule: core.Rule{Limit: once, Key: core.ByBody()}, code: codes.ResourceExhausted, reason: "BAD_REQUEST", pushback: "-1"},
		"form":       {rule: core.Rule{Limit: once, Key: core.ByForm("email")}, code: codes.InvalidArgument, reason: "BAD_REQUEST"},
		"own status": {rule: core.Rule{Limit: core.Cooldown(time.Minute), Status: 503}, code: codes.Unavailable, reason: "LIMIT", pushback: "60000", quota: true},
		"a year":     {rule: core.Rule{Limit: core.Cooldown(365 * 24 * time.Hour)}, code: codes.ResourceExhausted, reason: "LIMIT", pushback: "-1", quota: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.rule.Name = "api"
				s, r := start(t, limits(newGate(t, c.config, c.rule))...), &pb.SimpleRequest{Payload: payload(100)}
				s.call(t.Context(), r)
				a := s.expect(c.code, r)
				reason, quota := detail[*errdetails.ErrorInfo](a.Status).GetReason(), detail[*errdetails.QuotaFailure](a.Status)
				if reason != c.reason || a.pushback() != c.pushback || (quota != nil) != c.quota {
					t.Errorf("reason %s, pushback %q, QuotaFailure %v", reason, a.pushback(), quota)
				}
			})
		})
	}
}

func TestStatus(t *testing.T) {
	for _, rule := range []string{"api", strings.Repeat("long", 100)} {
		message := "Too many for " + rule
		want, err := status.New(codes.ResourceExhausted, message).WithDetails(
			&errdetails.RetryInfo{RetryDelay: durationpb.New(1500 * time.Millisecond)},
			&errdetails.QuotaFailure{Violations: []*errdetails.QuotaFailure_Violation{{Subject: "rule:" + rule, Description: message}}},
			&errdetails.ErrorInfo{Domain: "sluice", Reason: "LIMIT", Metadata: map[string]string{"rule": rule}})
		got := grpclimit.Status(core.Pass{Reason: core.ReasonLimit, Rule: rule, Message: message, RetryAfter: 1500 * time.Millisecond})
		if err != nil || !proto.Equal(got.Proto(), want.Proto()) {
			t.Errorf("got %v, want %v (%v)", got.Proto(), want.Proto(), err)
		}
	}
	if got := grpclimit.Status(core.Pass{Allowed: true}); got.Err() != nil || len(got.Details()) > 0 {
		t.Errorf("an allowed pass has %v", got.Proto())
	}
}

func TestOverloadIsUnavailable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, limits(newGate(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive().Max(1), Wait: time.Millisecond}))...)
		s.service.work = func(context.Context) error { time.Sleep(time.Second); return nil }
		var wg sync.WaitGroup
		wg.Go(func() { s.call(t.Context(), nil) })
		synctest.Wait()
		if a := s.expect(codes.Unavailable, nil); a.pushback() == "-1" || detail[*errdetails.ErrorInfo](a.Status).GetReason() != "OVERLOADED" {
			t.Errorf("%v, with pushback %s", a.Proto(), a.pushback())
		}
		wg.Wait()
	})
}

func TestRedisFails(t *testing.T) {
	server := redistest.Start(t)
	shared := redisstore.New(server.Client(t), redisstore.Config{Timeout: 5 * time.Second})
	defer shared.Close()
	s := start(t, limits(newGate(t, core.Config{Store: shared},
		core.Rule{Name: "closed", Routes: []string{unaryMethod}, Limit: core.SlidingWindow(9, time.Hour), OnStoreError: core.FailClosed},
		core.Rule{Name: "local", Events: []string{core.MessageEvent}, Limit: core.SlidingWindow(2, time.Hour)}))...)
	s.expect(codes.OK, nil)
	stream := s.open()
	stream.expect(codes.OK, nil)
	server.Kill()
	if a := s.expect(codes.Unavailable, nil); a.pushback() == "-1" {
		t.Error("the client may not retry")
	}
	stream.expect(codes.OK, nil)
	stream.expect(codes.ResourceExhausted, nil)
}

func TestRetryingClient(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		var refusals int
		var mu sync.Mutex
		gate := newGate(t, core.Config{Store: open(), Observe: func(d core.Decision) {
			mu.Lock()
			defer mu.Unlock()
			if !d.Allowed {
				refusals++
			}
		}}, core.Rule{Name: "api", Limit: core.Cooldown(10 * time.Second)})
		// The outer gate's quota must not become a header either.
		outer := anotherGate(t, gate.Limiter(), core.Rule{Name: "outer", Limit: core.FixedWindow(99, time.Hour)})
		s := start(t, limits(outer, gate)...)
		s.dial(retrying)
		takes := func(least, most time.Duration, refused int, f func()) {
			t.Helper()
			began := time.Now()
			f()
			mu.Lock()
			defer mu.Unlock()
			if took := time.Since(began); took < least || took > most || refusals != refused {
				t.Errorf("took %v, with %d refusals", took, refusals)
			}
			refusals = 0
		}
		s.expect(codes.OK, nil)
		takes(10*time.Second, 11*time.Second, 1, func() { s.expect(codes.OK, nil) })
		takes(10*time.Second, 11*time.Second, 1, func() { s.open().expect(codes.OK, nil) })
		within := func(d time.Duration, want codes.Code) func() {
			return func() {
				ctx, cancel := context.WithTimeout(t.Context(), d)
				defer cancel()
				if a := s.call(ctx, nil); a.Code() != want {
					t.Errorf("within %v: %v", d, a.Err())
				}
			}
		}
		takes(0, 0, 1, within(9*time.Second, codes.ResourceExhausted))
		takes(10*time.Second, 10010*time.Millisecond, 1, within(10020*time.Millisecond, codes.OK))

		if err := gate.Limiter().Ban(t.Context(), "api", &core.Request{IP: client}, time.Minute); err != nil {
			t.Fatal(err)
		}
		takes(0, 0, 1, func() { s.expect(codes.ResourceExhausted, nil) })
	})
}

func TestPausedKey(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		limit := core.TokenBucket(100, time.Second)
		gate := newGate(t, core.Config{Store: open()},
			core.Rule{Name: "calls", Routes: []string{unaryMethod}, Limit: limit},
			core.Rule{Name: "messages", Events: messages, Limit: limit, Wait: 15 * time.Second})
		pause := func(rule string, d time.Duration) time.Time {
			t.Helper()
			if err := gate.Limiter().Pause(t.Context(), rule, &core.Request{IP: client}, d); err != nil {
				t.Fatal(err)
			}
			return time.Now()
		}
		waited := func(since time.Time) {
			t.Helper()
			if took := time.Since(since); took < 10*time.Second || took > 12*time.Second {
				t.Errorf("a pause of 10s took %v", took)
			}
		}
		s, began := start(t, limits(gate)...), pause("calls", 10*time.Second)
		a := s.expect(codes.ResourceExhausted, nil)
		if wait := detail[*errdetails.RetryInfo](a.Status).GetRetryDelay().AsDuration(); wait < 10*time.Second || detail[*errdetails.ErrorInfo](a.Status).GetReason() != "LIMIT" {
			t.Errorf("the refusal is %v", a.Proto())
		}
		s.dial(retrying) // unlike a ban, a pause is worth waiting for
		s.expect(codes.OK, nil)
		waited(began)

		stream := s.open()
		stream.expect(codes.OK, nil)
		began = pause("messages", 10*time.Second)
		stream.expect(codes.OK, nil)
		waited(began)
		pause("messages", time.Minute)
		stream.expect(codes.ResourceExhausted, nil)
	})
}

func TestQuotasDoNotStopRetriesOfTheHandlersErrors(t *testing.T) {
	s := start(t, limits(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: core.SlidingWindow(9, time.Hour)}))...)
	s.dial(retrying)
	if a := s.expect(codes.Unavailable, failing(codes.Unavailable)); !slices.Equal(a.trailer["x-ratelimit-remaining"], []string{"6"}) {
		t.Errorf("after %d attempts the trailer is %v", s.service.calls.Load(), a.trailer)
	}
}

func TestHeaderStyles(t *testing.T) {
	rules := []core.Rule{{Name: "api", Limit: core.SlidingWindow(9, time.Hour)}, {Name: "tokens", Limit: core.SlidingWindow(50, time.Hour), Header: "X-Tokens"}}
	s := start(t, limits(newGate(t, core.Config{Headers: core.HeadersIETF}, rules...))...)
	if h := s.expect(codes.OK, nil).header; !slices.Equal(h["ratelimit-policy"], []string{`"api";q=9;w=3600`}) || !slices.Equal(h["x-tokens-remaining"], []string{"49"}) || h["x-ratelimit-limit"] != nil {
		t.Errorf("the header is %v", h)
	}
	s.service.work = func(ctx context.Context) error { return grpc.SendHeader(ctx, metadata.Pairs("own", "1")) }
	if a := s.expect(codes.OK, nil); !slices.Equal(a.trailer["x-tokens-remaining"], []string{"48"}) {
		t.Errorf("after the handler's own header, the trailer is %v", a.trailer)
	}
	s = start(t, limits(newGate(t, core.Config{Headers: core.HeadersNone}, rules...))...)
	if a := s.expect(codes.OK, nil); strings.Contains(fmt.Sprint(a.header, a.trailer), "remaining") {
		t.Errorf("header %v, trailer %v", a.header, a.trailer)
	}
}
