package redisstore_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

func TestTimeIsRedissOwn(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	client := server.Client(t)
	limits := map[string]core.Limit{
		"bucket":  core.TokenBucket(1, time.Hour).Burst(4),
		"sliding": core.SlidingWindow(4, time.Hour),
		"fixed":   core.FixedWindow(4, time.Hour),
	}
	for _, skew := range []time.Duration{-10 * time.Second, -48 * time.Hour, 48 * time.Hour} {
		for name, limit := range limits {
			rule, name := perUser(name, limit), skew.String()
			want(t, "admitted on time", newReplica(t, client, redisstore.Config{}, rule).admitted(name, 2), 2)
			now := time.Now()
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(now.Add(skew).Round(0)))
				r := newReplica(t, client, redisstore.Config{}, rule)
				want(t, "admitted with a clock off by "+name, r.admitted(name, 4), 2)
				if wait := r.enter(name).RetryAfter; wait > time.Hour || wait < 59*time.Minute {
					t.Errorf("%v: the wait is %v", limit, wait)
				}
			})
		}
	}
}

func TestReplicasAgreeOnTheReset(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rule := core.Rule{Name: "api", Limit: core.FixedWindow(100, time.Minute)}
		replicas := []*replica{newReplica(t, w.Client, redisstore.Config{}, rule), newReplica(t, w.Client, redisstore.Config{}, rule)}
		var resets sync.Map
		together(20, func(i int) {
			time.Sleep(time.Duration(i) * 330 * time.Millisecond)
			w.slow(time.Duration(1+i%4) * 450 * time.Millisecond)
			response := httptest.NewRecorder()
			_ = replicas[i%2].gate.Serve(response, httptest.NewRequest(http.MethodGet, "/", nil), userRoute{})
			resets.Store(response.Header().Get("X-RateLimit-Reset"), true)
		})
		var values []any
		for value := range resets.Range {
			values = append(values, value)
		}
		if len(values) != 1 || values[0] == "" {
			t.Errorf("X-RateLimit-Reset was %q", values)
		}
	})
}
