package docs

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
)

// These are the tests of testing.md.

func TestBanEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, _ := core.New(core.Config{})
		limit := chilimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(1, time.Minute), Ban: 24 * time.Hour})
		app := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		expect := func(status int) {
			t.Helper()
			w := httptest.NewRecorder()
			app.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			if w.Code != status {
				t.Fatalf("got %d, want %d", w.Code, status)
			}
		}
		expect(200)
		expect(429)
		time.Sleep(23 * time.Hour) // takes no real time
		expect(429)
		time.Sleep(time.Hour)
		expect(200)
	})
}

func TestQuotaRenews(t *testing.T) {
	now := time.Date(2030, time.January, 31, 23, 0, 0, 0, time.UTC)
	limiter, _ := core.New(core.Config{
		Store: memstore.New(memstore.Config{Now: func() time.Time { return now }}),
		Sleep: func(_ context.Context, d time.Duration) { now = now.Add(d) }, // for rules with Wait
	})
	gate, _ := limiter.Gate(core.Rule{Name: "monthly", Limit: core.Calendar(1, core.Month, time.UTC), Key: core.ByUser()})
	enter := func() core.Pass {
		pass, _ := gate.Enter(t.Context(), &core.Request{User: "ada"})
		pass.Done(200)
		return pass
	}
	enter()
	if pass := enter(); pass.Allowed || pass.RetryAfter != time.Hour {
		t.Fatalf("in January: %+v", pass)
	}
	now = now.Add(time.Hour)
	if pass := enter(); !pass.Allowed {
		t.Fatalf("in February: %+v", pass)
	}
}
