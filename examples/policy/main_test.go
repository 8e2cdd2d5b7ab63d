package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/stores"
)

const coverage = `GET   /api/health    no rule
GET   /api/items     api
GET   /api/search    api, search
GET   /files/{name}  downloads
POST  /login         login

`

func TestLimitsFollowTheFile(t *testing.T) {
	sample, err := os.ReadFile("limits.yaml")
	if err != nil {
		t.Fatal(err)
	}
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		path := filepath.Join(t.TempDir(), "limits.yaml")
		save := func(data []byte) {
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		save(sample)
		var out strings.Builder
		handler, err := app(t.Context(), path, open(), &out)
		if err != nil {
			t.Fatal(err)
		}
		if out.String() != coverage {
			t.Errorf("the coverage is\n%swant\n%s", &out, coverage)
		}
		expect := func(want, tries int, method, target, user, plan string) {
			t.Helper()
			allowed := 0
			for range tries {
				r, w := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
				r.RemoteAddr = "203.0.113.9:1234"
				r.Header.Set("X-User", user)
				r.Header.Set("X-Plan", plan)
				if handler.ServeHTTP(w, r); w.Code != http.StatusTooManyRequests && w.Code != http.StatusForbidden {
					allowed++
				}
			}
			if allowed != want {
				t.Errorf("%s %s: %d of %d were allowed, want %d", method, target, allowed, tries, want)
			}
		}
		expect(10, 12, http.MethodGet, "/api/items", "", "")
		expect(12, 12, http.MethodGet, "/api/health", "", "")
		expect(100, 102, http.MethodGet, "/api/items", "ada", "pro")
		expect(0, 1, http.MethodGet, "/api/items", "mallory", "")
		expect(6, 8, http.MethodGet, "/api/search?q=three+word+query", "bob", "")
		expect(5, 7, http.MethodPost, "/login", "", "")

		start := time.Now()
		expect(1, 1, http.MethodGet, "/files/big", "", "")
		if took := time.Since(start).Round(time.Second); took != 3*time.Second {
			t.Errorf("2 MiB took %v, want 3s after the first second's worth", took)
		}

		// The six searches have spent 18, and go on counting under the new limit.
		save(bytes.Replace(sample, []byte("20 per minute"), []byte("30 per minute"), 1))
		time.Sleep(time.Second)
		expect(4, 6, http.MethodGet, "/api/search?q=three+word+query", "eve", "")
	})
}
