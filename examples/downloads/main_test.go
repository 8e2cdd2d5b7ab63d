package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/examples/internal/demotest"
	"github.com/sluice/sluice/internal/stores"
)

// A receiver counts the bytes of a file, and keeps those of a refusal.
type receiver struct {
	*httptest.ResponseRecorder
	bytes int
}

func (w *receiver) Write(p []byte) (int, error) {
	if w.Code >= http.StatusBadRequest {
		return w.ResponseRecorder.Write(p)
	}
	w.bytes += len(p)
	return len(p), nil
}

// A fetch is a request from the IP that client numbers.
type fetch struct {
	client           int
	user, file, part string
}

func (f fetch) from(ctx context.Context, h http.Handler) *receiver {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/files/"+f.file, nil)
	r.RemoteAddr = fmt.Sprintf("192.0.2.%d:1234", f.client)
	r.Header = http.Header{"X-User": {f.user}, "Range": {f.part}}
	w := &receiver{ResponseRecorder: httptest.NewRecorder()}
	h.ServeHTTP(w, r)
	return w
}

// probe asks for one byte as a paying user, and expects a status from a rule.
func probe(t *testing.T, h http.Handler, client, status int, rule string) {
	t.Helper()
	w := fetch{client, "ada", "small.bin", "bytes=0-0"}.from(t.Context(), h)
	if w.Code != status || !strings.Contains(w.Body.String(), rule) {
		t.Fatalf("client %d: status %d, want %d %s: %s", client, w.Code, status, rule, w.Body)
	}
}

func TestSpeed(t *testing.T) {
	// Each case takes 9 s: ten seconds' worth, of which the first goes at once.
	for name, c := range map[string]struct {
		fetches []fetch
		bytes   int
	}{
		"free":             {[]fetch{{1, "bob", "small.bin", ""}}, 1e6},
		"paid":             {[]fetch{{1, "ada", "large.bin", ""}}, 100e6},
		"anonymous, apart": {[]fetch{{1, "", "small.bin", ""}, {2, "", "small.bin", ""}}, 1e6},
		"made-up names":    {[]fetch{{1, "x", "small.bin", "bytes=-500000"}, {1, "y", "small.bin", "bytes=-500000"}}, 5e5},
		"one user, shared": {[]fetch{{1, "bob", "small.bin", "bytes=0-499999"}, {2, "bob", "small.bin", "bytes=500000-"}}, 5e5},
	} {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				start := time.Now()
				var wg sync.WaitGroup
				for _, f := range c.fetches {
					replica := demotest.Start(t, app, open)
					wg.Go(func() {
						if w := f.from(t.Context(), replica); w.bytes != c.bytes {
							t.Errorf("%v: status %d with %d bytes, want %d", f, w.Code, w.bytes, c.bytes)
						}
					})
				}
				wg.Wait()
				if took := time.Since(start); (took - 9*time.Second).Abs() > 200*time.Millisecond {
					t.Errorf("it took %v, want 9s", took)
				}
			})
		})
	}
}

func TestRequestsASecond(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := demotest.Start(t, app, open), demotest.Start(t, app, open)
		for client := range 10 {
			for range 10 {
				probe(t, a, client, 206, "")
			}
			if client < 9 {
				probe(t, b, client, 429, "ip-rate")
			}
		}
		probe(t, b, 10, 503, "service-rate")
		time.Sleep(time.Second)
		probe(t, b, 0, 206, "")
	})
}

func TestTransfersInFlight(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := demotest.Start(t, app, open), demotest.Start(t, app, open)
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		var wg sync.WaitGroup
		for client := range 40 {
			for range 5 {
				wg.Go(func() {
					if w := (fetch{client: client, file: "large.bin"}).from(ctx, a); w.Code != http.StatusOK {
						t.Errorf("client %d: status %d: %s", client, w.Code, w.Body)
					}
				})
			}
			if synctest.Wait(); client < 39 {
				probe(t, b, client, 429, "ip-transfers")
			}
			time.Sleep(60 * time.Millisecond) // under the service's rate
		}
		probe(t, b, 40, 503, "service-transfers")
		leave()
		wg.Wait()
		probe(t, b, 0, 206, "")
	})
}
