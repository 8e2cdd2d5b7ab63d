package core_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

// answer serves a request through the gate so many times, each inside the last.
func (d door) answer(r *http.Request, depth int) string {
	w := httptest.NewRecorder()
	var handle func(http.ResponseWriter, *http.Request) int
	handle = func(w http.ResponseWriter, r *http.Request) int {
		if depth--; depth < 0 {
			w.WriteHeader(http.StatusNoContent)
		} else if refused := d.Serve(w, r, plainAdapter{handle}); refused != nil {
			refused.ServeHTTP(w, r)
		}
		return 0
	}
	handle(w, r)
	return fmt.Sprint(w.Code, w.Header(), w.Body)
}

// An observer keeps every request off the shortcut, and must change no answer.
func TestShortcutAgreesWithAnAttempt(t *testing.T) {
	limits := []core.Limit{
		core.TokenBucket(3, time.Minute).Burst(5), core.TokenBucket(30, time.Minute).WarmUp(time.Minute),
		core.SlidingWindow(5, time.Minute), core.FixedWindow(5, time.Minute), core.FixedWindow(0, time.Minute),
		core.Calendar(5, core.Minute, time.UTC), core.Cooldown(time.Minute),
	}
	peers := []string{"192.0.2.9:50000", "[::ffff:192.0.2.9]:1", "10.0.0.1:80", "[2001:db8::1]:1", "[2001:db8::2]:1", "@"}
	for _, limit := range limits {
		for _, proxies := range [][]string{nil, {"private"}} {
			synctest.Test(t, func(t *testing.T) {
				rule, random := core.Rule{Name: "api", Limit: limit}, rand.New(rand.NewPCG(1, 2))
				short := newDoor(t, core.Config{TrustedProxies: proxies}, rule)
				long := newDoor(t, core.Config{TrustedProxies: proxies, Observe: func(core.Decision) {}}, rule)
				for step := range 500 {
					time.Sleep(time.Duration(random.Int64N(int64(4 * time.Second))))
					ctx, cancel := context.WithCancel(t.Context())
					r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
					r.RemoteAddr = peers[random.IntN(len(peers))]
					r.Header.Set("X-Forwarded-For", fmt.Sprint("203.0.113.", random.IntN(2)))
					switch random.IntN(40) {
					case 0:
						cancel()
					case 1:
						short.must(short.Limiter().Ban(ctx, "api", client, 20*time.Second))
						long.must(long.Limiter().Ban(ctx, "api", client, 20*time.Second))
					}
					depth := 1 + random.IntN(2)
					if got, want := short.answer(r, depth), long.answer(r, depth); got != want {
						t.Fatalf("%v, step %d:\n got %s\nwant %s", limit, step, got, want)
					}
					cancel()
				}
			})
		}
	}
}
