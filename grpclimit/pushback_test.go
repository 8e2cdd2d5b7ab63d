package grpclimit_test

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

// manualRetries is the retry policy of docs/grpc.md.
const manualRetries = `"methodConfig": [{"name": [{}], "retryPolicy": {
	"maxAttempts": 3, "initialBackoff": "0.1s", "maxBackoff": "1s", "backoffMultiplier": 2,
	"retryableStatusCodes": ["RESOURCE_EXHAUSTED", "UNAVAILABLE"]}}]`

func TestClientWithNoDeadlineWaitsAMinuteAtMost(t *testing.T) {
	for name, c := range map[string]struct {
		limit           core.Limit
		code            codes.Code
		took, retryInfo time.Duration
	}{
		"a minute":      {limit: core.Cooldown(time.Minute), code: codes.OK, took: time.Minute},
		"over a minute": {limit: core.Cooldown(61 * time.Second), code: codes.ResourceExhausted, retryInfo: 61 * time.Second},
		"17 days":       {limit: core.Cooldown(408 * time.Hour), code: codes.ResourceExhausted, retryInfo: 408 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				s := start(t, limits(newGate(t, core.Config{Store: open()}, core.Rule{Name: "api", Limit: c.limit}))...)
				s.dial(grpc.WithDefaultServiceConfig("{" + manualRetries + "}"))
				s.expect(codes.OK, nil)
				began := time.Now()
				a := s.expect(c.code, nil)
				retryInfo := detail[*errdetails.RetryInfo](a.Status).GetRetryDelay().AsDuration()
				if took := time.Since(began); took != c.took || retryInfo != c.retryInfo {
					t.Errorf("the call took %v, and RetryInfo says %v", took, retryInfo)
				}
			})
		})
	}
}

func TestSpentMonthFailsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock starts on the first of January
		s := start(t, limits(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: core.Calendar(1, core.Month, time.UTC).StartDay(18)}))...)
		s.dial(grpc.WithDefaultServiceConfig("{" + manualRetries + "}"))
		s.expect(codes.OK, nil)
		began := time.Now()
		a := s.expect(codes.ResourceExhausted, nil)
		retryInfo := detail[*errdetails.RetryInfo](a.Status).GetRetryDelay().AsDuration()
		s.open().expect(codes.ResourceExhausted, nil)
		if took := time.Since(began); took != 0 || retryInfo != 408*time.Hour {
			t.Errorf("a call and a stream took %v, and RetryInfo says %v", took, retryInfo)
		}
	})
}

func TestOneUsersRefusalsLeaveAnothersRetries(t *testing.T) {
	isEve := func(r *core.Request) bool { return r.User == "eve" }
	none := core.FixedWindow(0, time.Hour)
	for code, c := range map[codes.Code]struct {
		deny []string
		rule core.Rule
	}{
		codes.PermissionDenied: {deny: []string{"user:eve"}},
		codes.InvalidArgument:  {rule: core.Rule{Cost: func(*core.Request) int64 { return -1 }}},
		codes.Unauthenticated:  {rule: core.Rule{Status: 401}},
		codes.NotFound:         {rule: core.Rule{Status: 404}},
	} {
		t.Run(code.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				config := core.Config{Deny: c.deny, User: func(r *core.Request) string { return r.HTTP.Header.Get("User") }}
				c.rule.Name, c.rule.Limit, c.rule.Key, c.rule.When = "api", none, core.ByUser(), isEve
				s := start(t, limits(newGate(t, config, c.rule))...)
				s.dial(grpc.WithDefaultServiceConfig("{" + manualRetries + `, "retryThrottling": {"maxTokens": 10, "tokenRatio": 0.1}}`))
				for range 4 {
					if a := s.expect(code, nil, "user", "eve"); a.pushback() != "" {
						t.Errorf("the pushback is %s", a.pushback())
					}
				}
				s.expect(codes.Unavailable, failing(codes.Unavailable), "user", "ada")
				if attempts := s.service.calls.Load(); attempts != 3 {
					t.Errorf("the other user's call had %d attempts, want 3", attempts)
				}
			})
		})
	}
}
