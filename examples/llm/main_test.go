package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/examples/internal/demotest"
	"github.com/sluice/sluice/internal/stores"
)

func post(ctx context.Context, h http.Handler, org, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/complete", strings.NewReader(body))
	r.Header.Set("X-Org", org)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// asking returns a call that reserves some tokens, for an answer of some length.
func asking(reserve, length int) string {
	return fmt.Sprintf(`{"max_tokens":%d,"prompt":%q}`, reserve, strings.Repeat("la ", length))
}

func expect(t *testing.T, w *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if w.Code != status || !strings.Contains(w.Body.String(), text) {
		t.Fatalf("status %d with %.200q, want %d with %q", w.Code, w.Body, status, text)
	}
}

// expectSpent reads what acme has spent from the headers of one more call, which
// reserves a token and uses none.
func expectSpent(t *testing.T, h http.Handler, requests, tokens int) {
	t.Helper()
	header := post(t.Context(), h, "acme", asking(1, 0)).Header()
	for family, left := range map[string]int{"X-RateLimit": 50 - requests, "X-Tokens": 8_000 - tokens, "X-Budget": 100_000 - tokens} {
		if got := header.Get(family + "-Remaining"); got != strconv.Itoa(left-1) {
			t.Errorf("%s-Remaining is %q, want %d", family, got, left-1)
		}
	}
}

func each(t *testing.T, test func(t *testing.T, a, b http.Handler)) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		test(t, demotest.Start(t, app, open), demotest.Start(t, app, open))
	})
}

func TestStreamsAndSettles(t *testing.T) {
	each(t, func(t *testing.T, a, b http.Handler) {
		w := post(t.Context(), a, "acme", `{"prompt":"one two","max_tokens":4000}`)
		if w.Body.String() != "data: one\n\ndata: two\n\n" || !w.Flushed || w.Header().Get("X-Tokens-Remaining") != "4000" {
			t.Errorf("got %q with %v, flushed: %t", w.Body, w.Header(), w.Flushed)
		}
		if n := strings.Count(post(t.Context(), a, "acme", asking(10, 99)).Body.String(), "data:"); n != 10 {
			t.Errorf("%d tokens came, want max_tokens", n)
		}
		expectSpent(t, b, 2, 12)
	})
}

func TestTwoOfThreeParallelCallsPass(t *testing.T) {
	each(t, func(t *testing.T, a, b http.Handler) {
		statuses := make([]int, 3)
		var wg sync.WaitGroup
		for i, h := range []http.Handler{a, b, a} {
			wg.Go(func() { statuses[i] = post(t.Context(), h, "acme", asking(4_000, 100)).Code })
		}
		wg.Wait()
		if slices.Sort(statuses); !slices.Equal(statuses, []int{200, 200, 429}) {
			t.Errorf("statuses %v", statuses)
		}
		expectSpent(t, b, 2, 200)
		expect(t, post(t.Context(), a, "acme", asking(4_000, 1)), 200, "data: la")
	})
}

func TestNineThousandNeverFit(t *testing.T) {
	each(t, func(t *testing.T, a, b http.Handler) {
		w := post(t.Context(), a, "acme", asking(9_000, 1))
		expect(t, w, 429, `"reason":"never_fits"`)
		if after := w.Header().Get("Retry-After"); after != "" {
			t.Errorf("Retry-After is %s, but waiting cannot help", after)
		}
		expectSpent(t, b, 0, 0)
	})
}

func TestAClientThatLeavesPaysForWhatWasMade(t *testing.T) {
	each(t, func(t *testing.T, a, b http.Handler) {
		ctx, leave := context.WithCancel(t.Context())
		time.AfterFunc(25*tokenTime+tokenTime/2, leave)
		post(ctx, a, "acme", asking(4_000, 1_000))
		expectSpent(t, b, 1, 25)
	})
}

func TestFiftyRequestsAMinute(t *testing.T) {
	each(t, func(t *testing.T, a, b http.Handler) {
		for range 50 {
			expect(t, post(t.Context(), a, "acme", asking(1, 1)), 200, "data: la")
		}
		expect(t, post(t.Context(), b, "acme", asking(1, 1)), 429, `"rule":"requests"`)
		expect(t, post(t.Context(), b, "globex", asking(1, 1)), 200, "data: la")
		time.Sleep(time.Minute)
		expect(t, post(t.Context(), b, "acme", asking(1, 1)), 200, "data: la")
	})
}

func TestBudgetLastsACalendarMonth(t *testing.T) {
	each(t, func(t *testing.T, a, b http.Handler) {
		february := time.Now().AddDate(0, 1, 0)
		for range 20 {
			time.Sleep(24 * time.Hour)
			expect(t, post(t.Context(), a, "acme", asking(5_000, 5_000)), 200, "data: la")
		}
		time.Sleep(time.Until(february) - time.Second)
		expect(t, post(t.Context(), b, "acme", asking(1, 1)), 429, `"rule":"budget","retry_after":1}`)
		time.Sleep(time.Second)
		expectSpent(t, b, 0, 0)
	})
}

func TestBadCallsSpendNoTokens(t *testing.T) {
	each(t, func(t *testing.T, a, b http.Handler) {
		expect(t, post(t.Context(), a, "acme", `{"prompt":"la"}`), 400, "max_tokens")
		expect(t, post(t.Context(), a, "acme", asking(-5, 1)), 400, "max_tokens")
		expect(t, post(t.Context(), a, "acme", `{"max_tokens":`), 400, "JSON")
		expect(t, post(t.Context(), a, "acme", asking(1, 2<<20)), 413, "body")
		expectSpent(t, b, 3, 0)
	})
}
