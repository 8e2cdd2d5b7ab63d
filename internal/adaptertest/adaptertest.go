// Package adaptertest is what the adapters' own tests share. It imports no framework.
package adaptertest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// Once allows each IP one request.
var Once = core.Rule{Name: "r", Limit: core.SlidingWindow(1, time.Hour)}

// Limiter returns a limiter with the default config.
func Limiter(t *testing.T) *core.Limiter {
	limiter, err := core.New(core.Config{})
	if err != nil {
		t.Fatal(err)
	}
	return limiter
}

// Expect gets each target, and compares the statuses with want.
func Expect(t *testing.T, router http.Handler, want string, targets ...string) {
	t.Helper()
	var got []string
	for _, target := range targets {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		got = append(got, fmt.Sprint(w.Code))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%q: got %v, want %s", targets, got, want)
	}
}
