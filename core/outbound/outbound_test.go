package outbound_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/outbound"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

const vendorURL = "https://api.vendor.test/v1"

// A vendor is a transport that answers by itself, and notes when calls arrive.
type vendor struct {
	answer func(n int, w http.ResponseWriter, r *http.Request) // or nil

	mu    sync.Mutex
	calls []time.Time
}

func (v *vendor) RoundTrip(r *http.Request) (*http.Response, error) {
	v.mu.Lock()
	v.calls = append(v.calls, time.Now())
	n := len(v.calls)
	v.mu.Unlock()
	w := httptest.NewRecorder()
	if v.answer != nil {
		v.answer(n, w, r)
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

// busiest returns the most calls in any span of that length.
func (v *vendor) busiest(span time.Duration) (most int) {
	for i, first := range v.calls {
		n, _ := slices.BinarySearchFunc(v.calls[i:], first.Add(span), time.Time.Compare)
		most = max(most, n)
	}
	return most
}

func refusing(call, status int, retryAfter string) *vendor {
	return &vendor{answer: func(n int, w http.ResponseWriter, _ *http.Request) {
		if n == call {
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(status)
		}
	}}
}

type replica struct {
	*http.Client
	*core.Limiter
	t *testing.T
}

func newReplica(t *testing.T, config core.Config, base http.RoundTripper, rules ...core.Rule) replica {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	limiter, err := core.New(config)
	if err != nil {
		t.Fatal(err)
	}
	gate, err := limiter.Gate(rules...)
	if err != nil {
		t.Fatal(err)
	}
	return replica{&http.Client{Transport: outbound.Transport(gate, base)}, limiter, t}
}

func (r replica) send(ctx context.Context, url string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	return r.Do(req)
}

// call returns the status of a call, and how long it took.
func (r replica) call(url string) (int, time.Duration) {
	start := time.Now()
	resp, err := r.send(context.Background(), url, nil)
	if err != nil {
		r.t.Error(err)
		return 0, 0
	}
	_, _ = io.Copy(io.Discard, resp.Body)
	_ = resp.Body.Close()
	return resp.StatusCode, time.Since(start)
}

func (r replica) takes(url string, want time.Duration) {
	r.t.Helper()
	if _, took := r.call(url); took != want {
		r.t.Errorf("%s took %v, want %v", url, took, want)
	}
}

func (r replica) slots() int64 { return r.Stats().Rules[0].Slots }

func TestAFleetKeepsToTheVendorsLimit(t *testing.T) {
	second := core.Rule{Name: "second", Limit: core.SlidingWindow(100, time.Second)}
	for name, rules := range map[string][]core.Rule{
		"sliding":    {second},
		"leaky":      {{Name: "second", Limit: core.LeakyBucket(100, time.Second).Queue(1000)}},
		"two rates":  {second, {Name: "ten", Limit: core.SlidingWindow(250, 10*time.Second)}},
		"with slots": {second, {Name: "slots", Limit: core.Concurrency(20)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				var refusedAt time.Time
				v := &vendor{answer: func(n int, w http.ResponseWriter, _ *http.Request) {
					if n <= 20 {
						time.Sleep(1500 * time.Millisecond) // so that calls pile up behind the slots
					}
					if n == 150 {
						time.Sleep(5 * time.Millisecond)
						refusedAt = time.Now()
						w.Header().Set("Retry-After", "2")
						w.WriteHeader(http.StatusTooManyRequests)
					}
				}}
				const each = 170
				var wg sync.WaitGroup
				for range 3 {
					r := newReplica(t, core.Config{Store: open()}, v, rules...)
					for range each {
						wg.Go(func() { r.call(vendorURL) })
					}
				}
				wg.Wait()
				if len(v.calls) != 3*each || v.busiest(time.Second) != 100 || name == "two rates" && v.busiest(10*time.Second) > 250 {
					t.Errorf("%d calls, %d in a second and %d in ten", len(v.calls), v.busiest(time.Second), v.busiest(10*time.Second))
				}
				for _, at := range v.calls {
					if since := at.Sub(refusedAt); since > 0 && since < 2*time.Second {
						t.Fatalf("a call came %v after the refusal", since)
					}
				}
			})
		})
	}
}

func TestRetryAfter(t *testing.T) {
	date := func(d time.Duration) string {
		return time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(d).Format(http.TimeFormat)
	}
	for _, c := range []struct {
		status           int
		retryAfter, date string
		want             time.Duration
	}{
		{429, "7", "", 7 * time.Second},
		{503, " 1.5 ", "", 1500 * time.Millisecond},
		{429, date(time.Minute), "", time.Minute},
		{429, date(time.Minute), date(50 * time.Second), 10 * time.Second},
		{429, date(-time.Minute), "", 0},
		{429, "86400", "", time.Hour},
		{429, strings.Repeat("9", 400), "", time.Hour},
		{429, date(1000 * time.Hour), "", time.Hour},
		{429, "-3", "", 0},
		{429, "NaN", "", 0},
		{429, "soon", "", 0},
		{429, "", "", 0},
		{200, "7", "", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			v := &vendor{answer: func(_ int, w http.ResponseWriter, _ *http.Request) {
				w.Header()["Retry-After"], w.Header()["Date"] = []string{c.retryAfter}, []string{c.date}
				w.WriteHeader(c.status)
			}}
			r := newReplica(t, core.Config{}, v, core.Rule{Name: "r", Limit: core.TokenBucket(100, time.Second)})
			status, _ := r.call(vendorURL)
			if _, took := r.call(vendorURL); status != c.status || took != c.want || len(v.calls) != 2 {
				t.Errorf("%+v: got %d, then a wait of %v, in %d calls", c, status, took, len(v.calls))
			}
		})
	}
}

func TestEachHostHasItsOwnCount(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		config := core.Config{Store: open(), Allow: []string{"user:boss"}, User: func(*core.Request) string { return "boss" }}
		r := newReplica(t, config, refusing(4, 429, "600"),
			core.Rule{Name: "host", Limit: core.SlidingWindow(1, time.Minute)},
			core.Rule{Name: "all", Limit: core.SlidingWindow(100, time.Minute), Key: core.Global()})
		r.takes("https://a.test/x", 0)
		r.takes("https://a.test:8443/x", 0)
		r.takes("http://b.test/", 0)
		r.takes("https://A.test.:443/y", time.Minute)
		r.takes("http://b.test:80/", 0) // the pause is a.test's alone
		req, _ := http.NewRequest(http.MethodGet, "https://a.test/", nil)
		for _, name := range []*core.Request{{HTTP: req}, {Parts: map[string]string{"host": "a.test"}}} {
			if u, err := r.Peek(context.Background(), "host", name); err != nil || u.Client != "host=a.test" || time.Until(u.PausedUntil) != 10*time.Minute {
				t.Errorf("got %+v, %v", u, err)
			}
		}
		r.takes("https://a.test/x", 10*time.Minute)
	})
}

type watchedBody struct {
	io.Reader
	closed bool
}

func (b *watchedBody) Close() error { b.closed = true; return nil }

func TestACallThatCannotGoIsNotSent(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		v := new(vendor)
		r := newReplica(t, core.Config{Store: open()}, v, core.Rule{Name: "r", Limit: core.SlidingWindow(1, time.Minute)})
		r.takes(vendorURL, 0)
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		body := &watchedBody{Reader: strings.NewReader("x")}
		_, err := r.send(ctx, vendorURL, body) //nolint:bodyclose // there is none
		if refused, ok := errors.AsType[*core.RefusedError](err); !ok || refused.RetryAfter != time.Minute || !body.closed {
			t.Errorf("got %v, with the body closed: %v", err, body.closed)
		}

		ctx, cancel = context.WithCancel(context.Background())
		time.AfterFunc(time.Second, cancel)
		if _, err := r.send(ctx, vendorURL, nil); !errors.Is(err, context.Canceled) { //nolint:bodyclose // there is none
			t.Errorf("got %v", err)
		}
		r.takes(vendorURL, 59*time.Second)
		if len(v.calls) != 2 {
			t.Errorf("%d calls were sent", len(v.calls))
		}
	})
}

func TestASlotLastsAsLongAsTheBody(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		v := &vendor{answer: func(_ int, _ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slow" {
				<-r.Context().Done()
			}
		}}
		r := newReplica(t, core.Config{Store: open()}, v, core.Rule{Name: "r", Limit: core.Concurrency(1), Timeout: time.Hour})
		resp, err := r.send(context.Background(), vendorURL, nil)
		if err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(3*time.Second, func() { _ = resp.Body.Close() })
		r.takes(vendorURL, 3*time.Second)

		ctx, cancel := context.WithCancel(context.Background())
		resp, _ = r.send(ctx, vendorURL, nil)
		defer resp.Body.Close()
		time.AfterFunc(2*time.Second, cancel)
		r.takes(vendorURL, 2*time.Second)

		_, err = r.send(context.Background(), "https://api.vendor.test/slow", nil) //nolint:bodyclose // there is none
		if refused, ok := errors.AsType[*core.RefusedError](err); !ok || refused.Reason != core.ReasonTimeout || r.slots() != 0 {
			t.Errorf("got %v, with %d slots held", err, r.slots())
		}
	})
}

func TestADroppedBodyFreesItsSlot(t *testing.T) {
	r := newReplica(t, core.Config{}, new(vendor), core.Rule{Name: "r", Limit: core.Concurrency(1)})
	if _, err := r.send(context.Background(), vendorURL, nil); err != nil { //nolint:bodyclose // that is the test
		t.Fatal(err)
	}
	for start := time.Now(); r.slots() != 0; runtime.GC() {
		if time.Since(start) > time.Minute {
			t.Fatal("the slot is still held")
		}
	}
}

func TestOtherRulesApplyToCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := &vendor{answer: func(n int, w http.ResponseWriter, r *http.Request) {
			if n == 1 {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = io.Copy(w, r.Body)
		}}
		r := newReplica(t, core.Config{}, v,
			core.Rule{Name: "model", Limit: core.FixedWindow(1, time.Hour), Key: core.ByJSON("model"), Refund: func(status int) bool { return status >= 500 }},
			core.Rule{Name: "down", Limit: core.Bandwidth(1000, time.Second)})
		sent := []byte(`{"model":"a","text":"` + strings.Repeat("x", 1977) + `"}`)
		for _, want := range []time.Duration{time.Second, 2 * time.Second, time.Hour - time.Second} {
			start := time.Now()
			resp, err := r.send(context.Background(), vendorURL, bytes.NewReader(sent))
			if err != nil {
				t.Fatal(err)
			}
			got, err := io.ReadAll(resp.Body)
			_ = resp.Body.Close()
			if took := time.Since(start); err != nil || !bytes.Equal(got, sent) || took != want {
				t.Errorf("got %d bytes in %v, want %v; %v", len(got), took, want, err)
			}
		}
	})
}

// Over a real connection, with Redis away: the pause holds here, and the fleet learns of it later.
func TestAPauseOutlastsAnOutage(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer site.Close()
	server := redistest.Start(t)
	open := func() store.Store {
		s := redisstore.New(server.Client(t), redisstore.Config{Timeout: 5 * time.Second})
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	rule := core.Rule{Name: "r", Limit: core.TokenBucket(100, time.Second), Wait: time.Second}
	a, b := newReplica(t, core.Config{Store: open()}, nil, rule), newReplica(t, core.Config{Store: open()}, nil, rule)
	defer a.CloseIdleConnections()
	server.Kill()
	a.call(site.URL)
	_, err := a.send(context.Background(), site.URL, nil) //nolint:bodyclose // there is none
	if refused, ok := errors.AsType[*core.RefusedError](err); !ok || refused.RetryAfter < 9*time.Minute {
		t.Fatalf("during the outage: got %v", err)
	}
	server.Restart()
	host := &core.Request{Parts: map[string]string{"host": site.Listener.Addr().String()}}
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if u, _ := b.Peek(context.Background(), "r", host); !u.PausedUntil.IsZero() {
			break
		} else if time.Since(start) > time.Minute {
			t.Fatal("the other replica has not learned of the pause")
		}
	}
}

func TestAnUpgradedBodyCanBeWritten(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, rw, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.CopyN(conn, rw, 2)
	}))
	defer site.Close()
	r := newReplica(t, core.Config{}, nil, core.Rule{Name: "r", Limit: core.Concurrency(1)})
	req, _ := http.NewRequest(http.MethodGet, site.URL, nil)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
	resp, err := r.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(resp.Body.(io.Writer), "hi")
	got, _ := io.ReadAll(resp.Body)
	held := r.slots()
	_ = resp.Body.Close()
	if string(got) != "hi" || held != 1 || r.slots() != 0 {
		t.Errorf("got %q, with %d slots held and then %d", got, held, r.slots())
	}
}

func TestACallWithALargeBodyWaitsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, core.Config{}, new(vendor),
			core.Rule{Name: "host", Limit: core.FixedWindow(1, time.Second)},
			core.Rule{Name: "model", Limit: core.FixedWindow(10, time.Second), Key: core.ByJSON("model")})
		for _, want := range []time.Duration{0, time.Second} {
			start := time.Now()
			resp, err := r.send(context.Background(), vendorURL, strings.NewReader(`{"model":"a","text":"`+strings.Repeat("x", 200_000)+`"}`))
			if err != nil {
				t.Fatal(err)
			}
			if _ = resp.Body.Close(); time.Since(start) != want {
				t.Errorf("took %v, want %v", time.Since(start), want)
			}
		}
	})
}

func TestCallsKeepTheirOrderBetweenLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := &vendor{answer: func(n int, _ http.ResponseWriter, r *http.Request) {
			if i, _ := strconv.Atoi(r.URL.RawQuery); n > i+3 { // two may leave at once
				t.Errorf("call %d has left in place %d", i, n-1)
			}
			time.Sleep(time.Duration(n*n*37%1000) * time.Millisecond) // so that each limit is at times the tighter
		}}
		r := newReplica(t, core.Config{}, v,
			core.Rule{Name: "rate", Limit: core.SlidingWindow(4, time.Second)}, core.Rule{Name: "slots", Limit: core.Concurrency(2)})
		var wg sync.WaitGroup
		for i := range 200 {
			wg.Go(func() { r.call(vendorURL + "?" + strconv.Itoa(i)) })
			time.Sleep(100 * time.Millisecond)
		}
		wg.Wait()
	})
}

// A call gives its rate back while it queues for a slot, so nothing is left to settle if it times out there.
func TestACallThatTimesOutInAQueueReservesNothing(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		tokens := core.Rule{Name: "tokens", Limit: core.FixedWindow(2, time.Hour), Settle: true}
		slot := core.Rule{Name: "slot", Limit: core.Concurrency(1), Routes: []string{"/hold", "/brief"}}
		brief := core.Rule{Name: "brief", Limit: core.Unlimited(), Routes: []string{"/brief"}, Timeout: time.Second}
		r := newReplica(t, core.Config{Store: open()}, new(vendor), tokens, slot, brief)
		refusal := func(ctx context.Context, url string) core.Pass {
			_, err := r.send(ctx, url, nil) //nolint:bodyclose // there is none
			refused, ok := errors.AsType[*core.RefusedError](err)
			if !ok {
				t.Fatalf("%s: got %v, want a refusal", url, err)
			}
			return refused.Pass
		}

		holder, err := r.send(t.Context(), "https://api.vendor.test/hold", nil)
		if err != nil {
			t.Fatal(err)
		}
		if pass := refusal(t.Context(), "https://api.vendor.test/brief"); pass.Reason != core.ReasonTimeout {
			t.Fatalf("got %+v, want a timeout", pass)
		}
		_ = holder.Body.Close()
		r.takes(vendorURL, 0)

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if pass := refusal(ctx, vendorURL); pass.RetryAfter != time.Hour-time.Second {
			t.Errorf("with nothing in flight, got %+v", pass)
		}
	})
}
