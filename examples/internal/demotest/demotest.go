// Package demotest is what the examples' tests share.
package demotest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sluice/sluice/examples/internal/demo"
	"github.com/sluice/sluice/internal/stores"
)

// Start returns one more replica of app.
func Start(t *testing.T, app demo.App, open stores.Opener) http.Handler {
	t.Helper()
	handler, err := app(open())
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

// Basics checks the three rules that the examples for Gin, Echo and Chi have
// in common, over two replicas.
func Basics(t *testing.T, app demo.App) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		replicas := []http.Handler{Start(t, app, open), Start(t, app, open)}
		expect := func(want, tries int, path string, client func(i int) (ip, user string)) {
			t.Helper()
			allowed := 0
			for i := range tries {
				r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
				ip, user := client(i)
				r.RemoteAddr = ip + ":1234"
				r.Header.Set("X-User", user)
				if replicas[i%2].ServeHTTP(w, r); w.Code == http.StatusOK {
					allowed++
				} else if w.Code != http.StatusTooManyRequests {
					t.Fatalf("%s: status %d", path, w.Code)
				}
			}
			if allowed != want {
				t.Errorf("%s: %d of %d were allowed, want %d", path, allowed, tries, want)
			}
		}
		anyIP := func(i int) string { return fmt.Sprintf("198.18.%d.%d", i/256, i%256) }
		expect(3, 5, "/hello", func(int) (string, string) { return "192.0.2.1", "" })
		expect(5, 7, "/me", func(i int) (string, string) { return anyIP(i), "ada" })
		expect(1, 1, "/me", func(i int) (string, string) { return anyIP(i), "bob" })
		time.Sleep(time.Minute)
		expect(1000, 1010, "/hello", func(i int) (string, string) { return anyIP(i), "" })
	})
}
