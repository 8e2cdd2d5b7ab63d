package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/logtest"
)

func TestServiceShedsFreeUsersAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, limiter, err := app(nil, "password")
		if err != nil {
			t.Fatal(err)
		}
		var out logtest.Buffer
		ctx, stop := context.WithCancel(t.Context())
		defer func() {
			stop()
			time.Sleep(time.Minute)
		}()
		go watch(ctx, handler, limiter, &out)

		for _, step := range []struct {
			query            string
			status, capacity int
		}{{"soon", 400, perSecond}, {"200ms", 200, 200}, {"50ms", 200, perSecond}} {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/database?query="+step.query, nil))
			time.Sleep(20 * time.Second)

			lines := strings.Split(strings.TrimSpace(out.String()), "\n")
			var served, free, paid int
			for _, line := range lines[len(lines)-10:] {
				var s, ms, f, p int
				if _, err := fmt.Sscanf(line, "served %d in %d ms shed %d free, %d paid", &s, &ms, &f, &p); err != nil {
					t.Fatal(line, err)
				}
				served, free, paid = served+s, free+f, paid+p
			}
			if w.Code != step.status || served < 8*step.capacity || paid > 0 || (free > 0) != (step.capacity < perSecond) {
				t.Errorf("query=%s: status %d, and then:\n%s", step.query, w.Code, &out)
			}

			shed := 0
			for range 20 {
				w, curl := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/search", nil)
				curl.RemoteAddr = "127.0.0.1:50000"
				if handler.ServeHTTP(w, curl); w.Code == http.StatusServiceUnavailable {
					shed++
				}
			}
			if (shed > 0) != (free > 0) {
				t.Errorf("query=%s: %d of curl's requests were shed", step.query, shed)
			}
		}

		w, page := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/admin/", nil)
		page.SetBasicAuth("admin", "password")
		if handler.ServeHTTP(w, page); w.Code != http.StatusOK {
			t.Errorf("the admin page has status %d", w.Code)
		}
	})
}
