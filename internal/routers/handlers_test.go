package routers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

func TestOnlyFailuresCount(t *testing.T) {
	rule := perMinute(4, core.ByIP())
	rule.Refund = core.Succeeded
	// A slot wraps the writer, and the status must be right either way.
	for _, extra := range []core.Limit{core.Unlimited(), core.Concurrency(1)} {
		t.Run(extra.String(), func(t *testing.T) {
			everywhere(rule, core.Rule{Name: "extra", Limit: extra}).serving(func(w http.ResponseWriter, r *http.Request) {
				if status, err := strconv.Atoi(r.FormValue("outcome")); err == nil {
					core.Outcome(r.Context(), status)
				}
				if status, err := strconv.Atoi(r.FormValue("status")); err == nil {
					w.WriteHeader(status)
				}
			}).run(t, func(_ *testing.T, s site) {
				s.expect("200 204 401 200 404 500", "", "GET /?status=204", "GET /?status=401", "GET /?outcome=401", "GET /missing", "GET /?status=500&outcome=200")
				gone, leave := context.WithCancel(context.Background())
				s.limiter.Observe(func(core.Decision) { leave() })
				s.ServeHTTP(httptest.NewRecorder(), newRequest("").WithContext(gone))
				s.expect("429", "")
			})
		})
	}
}

func TestSettleThroughStackedMiddlewares(t *testing.T) {
	tokens := core.Rule{Name: "tokens", Limit: core.FixedWindow(100, time.Minute), Cost: func(*core.Request) int64 { return 60 }, Settle: true}
	app{global: [][]core.Rule{{tokens}, {tokens, {Name: "slots", Limit: core.Concurrency(1)}}}}.serving(func(w http.ResponseWriter, r *http.Request) {
		if err := core.Settle(r.Context(), "tokens", 25); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}).run(t, func(_ *testing.T, s site) { s.expect("200 200 429", "", "", "") })
}

func TestPanicFreesTheSlotAndIsNoSuccess(t *testing.T) {
	rule := perMinute(2, core.ByIP())
	rule.Refund, rule.Timeout = core.Succeeded, time.Second
	everywhere(rule, core.Rule{Name: "slots", Limit: core.Concurrency(1)}).serving(func(http.ResponseWriter, *http.Request) { panic("boom") }).run(t, func(t *testing.T, s site) {
		for range 2 {
			func() {
				defer func() { equal(t, "what recovery gets", fmt.Sprint(recover()), "boom") }()
				s.do("")
			}()
		}
		equal(t, "refused by", strings.Contains(s.do("").Body.String(), `"rule":"r"`), true)
	})
}

// A stopwatch is a recorder that notes when its response was first flushed.
type stopwatch struct {
	*httptest.ResponseRecorder
	start   time.Time
	flushed time.Duration
}

func (w *stopwatch) Flush() { w.flushed = time.Since(w.start) }

func TestRateThenSlotsThenTimeout(t *testing.T) {
	var running, most atomic.Int64
	everywhere(
		perMinute(3, core.ByIP()),
		core.Rule{Name: "slots", Limit: core.Concurrency(2).Queue(2).DropOldest()},
		core.Rule{Name: "timeout", Limit: core.Unlimited(), Timeout: 3 * time.Second},
	).serving(func(w http.ResponseWriter, r *http.Request) {
		most.Store(max(most.Load(), running.Add(1)))
		defer running.Add(-1)
		w.Header().Set("X-Handler", "early")
		time.Sleep(10 * time.Second)
		w.Header().Set("X-Handler", "late")
		if _, err := io.WriteString(w, "late"); !errors.Is(err, http.ErrHandlerTimeout) || r.Context().Err() == nil {
			t.Errorf("a late write gave %v, with context %v", err, r.Context().Err())
		}
	}).run(t, func(t *testing.T, s site) {
		got := make([]string, 10)
		var wg sync.WaitGroup
		for i := range got {
			wg.Go(func() {
				w := &stopwatch{ResponseRecorder: httptest.NewRecorder(), start: time.Now()}
				if s.ServeHTTP(w, newRequest("")); w.flushed == 0 {
					w.Flush()
				}
				got[i] = fmt.Sprint(w.Code, "@", w.flushed)
				if strings.Contains(w.Body.String(), "late") || w.Header().Get("X-Handler") != "" || w.Header().Get("X-RateLimit-Limit") != "3" {
					t.Errorf("request %d got %v %q", i, w.Header(), w.Body)
				}
			})
			time.Sleep(time.Second)
		}
		wg.Wait()
		equal(t, "answers", strings.Join(got, " "), "503@3s 503@3s 503@3s"+strings.Repeat(" 429@0s", 7))
		equal(t, "handlers at once", most.Load(), 2)
	})
}

func TestTimeoutWinsOverAHandlerThatHeedsIt(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.Unlimited(), Timeout: time.Second, OnRefuse: func(w http.ResponseWriter, r *http.Request, p core.Pass) {
		if r.URL.RawQuery == "panic" {
			panic("boom")
		}
		http.Error(w, string(p.Reason), http.StatusGatewayTimeout)
	}}
	everywhere(rule).serving(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Handler", "yes")
		if r.URL.RawQuery != "quick" {
			<-r.Context().Done()
			http.Error(w, "canceled", http.StatusInternalServerError)
		}
	}).run(t, func(t *testing.T, s site) {
		equal(t, "body", s.do("").Body.String(), "timeout\n")
		s.expect("504 503", "", "GET /?panic")
		equal(t, "a quick handler's header", s.do("GET /?quick").Header().Get("X-Handler"), "yes")
	})
}

func TestBandwidth(t *testing.T) {
	const size = 1_100_000 // a second's burst, and ten more
	content := strings.Repeat("x", size)
	everywhere(
		core.Rule{Name: "down", Limit: core.Bandwidth(100_000, time.Second), Routes: []string{"GET /"}},
		core.Rule{Name: "up", Limit: core.Bandwidth(6_000_000, time.Minute).Upload(), Routes: []string{"POST /"}},
	).on("GET /", "POST /").serving(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RawQuery {
		case "copy":
			_, _ = io.Copy(w, io.MultiReader(strings.NewReader(content)))
		case "string":
			_, _ = io.WriteString(w, content)
		case "upload":
			got, _ := io.ReadAll(r.Body)
			_, _ = w.Write(got)
		default:
			http.ServeContent(w, r, "f.txt", time.Time{}, strings.NewReader(content))
		}
	}).run(t, func(t *testing.T, s site) {
		expect := func(want time.Duration, bytes int, requests ...string) {
			t.Helper()
			time.Sleep(time.Minute)
			start := time.Now()
			var wg sync.WaitGroup
			for _, text := range requests {
				wg.Go(func() { equal(t, "bytes", s.do(text).Body.Len(), bytes) })
			}
			wg.Wait()
			if took := time.Since(start); took < want || took > want+250*time.Millisecond {
				t.Errorf("%.20q took %v, want %v", requests, took, want)
			}
		}
		for _, text := range []string{"GET /?copy", "GET /?string", "GET /", "POST /?upload\n\n" + content} {
			expect(10*time.Second, size, text)
		}
		expect(time.Second, 200_000, "GET /\nRange: bytes=0-199999")
		expect(21*time.Second, size, "GET /", "GET /?copy")
	})
}

func TestBandwidthIsSharedAndAskedForInBlocks(t *testing.T) {
	a := everywhere(core.Rule{Name: "down", Limit: core.Bandwidth(10_000_000, time.Second)}).serving(func(w http.ResponseWriter, _ *http.Request) {
		for range 30_000 {
			_, _ = w.Write(make([]byte, 1000))
		}
	})
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		start := time.Now()
		var wg sync.WaitGroup
		for name := range frameworks { // four replicas
			s := a.build(t, name, open)
			wg.Go(func() {
				s.do("")
				if shared := s.limiter.Stats().Shared; shared != nil && shared.Latency.Count > 11*20 {
					t.Errorf("%d calls to Redis in 11 s", shared.Latency.Count)
				}
			})
		}
		wg.Wait()
		if took := time.Since(start); took < 11*time.Second || took > 11400*time.Millisecond {
			t.Errorf("took %v", took)
		}
	})
}

func TestRequestsThatAHandlerMakesAreCharged(t *testing.T) {
	var current site
	rule := perMinute(3, core.ByIP())
	rule.Refund = func(int) bool { return false }
	everywhere(rule).on("GET /", "GET /batch").serving(func(_ http.ResponseWriter, r *http.Request) {
		for i := 0; r.URL.Path == "/batch" && i < 3; i++ {
			w := httptest.NewRecorder()
			current.ServeHTTP(w, newRequest("").WithContext(context.WithValue(r.Context(), chi.RouteCtxKey, nil)))
			equal(current.t, "refused", w.Code == http.StatusTooManyRequests, i == 2)
		}
	}).run(t, func(_ *testing.T, s site) {
		current = s
		s.expect("200", "GET /batch")
	})
}

// A slowBody takes a minute to arrive.
type slowBody struct{}

func (slowBody) Read([]byte) (int, error) {
	time.Sleep(time.Minute)
	return 0, io.EOF
}

func TestTimeoutCountsTheReadingOfAKey(t *testing.T) {
	rule := perMinute(1, core.ByBody())
	rule.Timeout = time.Second
	everywhere(rule).on("POST /").run(t, func(t *testing.T, s site) {
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", slowBody{}))
		equal(t, "status", w.Code, http.StatusServiceUnavailable)
	})
}
