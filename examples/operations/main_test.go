package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demotest"
	"github.com/sluice/sluice/internal/stores"
)

func TestResetThroughAnotherReplica(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		guarded := func(counters store.Store) (http.Handler, error) { return app(counters, "secret") }
		a, b := demotest.Start(t, guarded, open), demotest.Start(t, guarded, open)
		expect := func(replica http.Handler, method, path, password string, status int, text string) {
			t.Helper()
			r, w := httptest.NewRequest(method, path, strings.NewReader(`{"rule": "hello", "key": {"ip": "192.0.2.1"}}`)), httptest.NewRecorder()
			r.SetBasicAuth("admin", password)
			if replica.ServeHTTP(w, r); w.Code != status || !strings.Contains(w.Body.String(), text) {
				t.Errorf("%s: got %d, want %d with %s: %.500s", path, w.Code, status, text, w.Body)
			}
		}
		for _, status := range []int{200, 200, 200, 429} {
			expect(a, "GET", "/hello", "", status, "")
		}
		expect(a, "GET", "/metrics", "", 200, `sluice_decisions_total{result="refused",rule="hello"} 1`)
		expect(a, "GET", "/admin/", "wrong", 401, "")
		expect(a, "GET", "/admin/", "secret", 200, "Most refused")
		expect(b, "POST", "/admin/api/reset", "secret", 200, `"used":0`)
		time.Sleep(time.Second)
		expect(a, "GET", "/hello", "", 200, "hello")
	})
}
