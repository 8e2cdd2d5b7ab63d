package chilimit

import (
	"net/http"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"
)

// A root is the router at which an adapter has met its first request. Chi's routes
// must not change while it serves, so they are looked at once.
type root struct {
	once sync.Once
	mux  *chi.Mux
	find func(method, path string) string // This is nil unless the routes are plain.
}

// RouteByPath implements [core.PathRouter]. It spares the look-ahead where a plain path
// is at a root whose routes are plain, and no middleware has redirected the routing.
func (a *adapter) RouteByPath(r *http.Request) func(method, path string) string {
	if _, wrapsMux := a.next.(*http.ServeMux); wrapsMux || a.gate == nil || r.URL.RawPath != "" || !isPlainPath(r.URL.Path) {
		return nil
	}
	live := chi.RouteContext(r.Context())
	if live == nil || live.RoutePath != "" || live.RouteMethod != "" || len(live.RoutePatterns) > 0 {
		return nil
	}
	mux, ok := live.Routes.(*chi.Mux)
	if !ok {
		return nil
	}
	a.root.once.Do(func() {
		a.root.mux = mux
		if hasPlainRoutes(mux) {
			a.root.find = func(method, path string) string { return lookAhead(mux, method, path, "").pattern }
		}
	})
	if a.root.mux != mux {
		return nil
	}
	return a.root.find
}

// isPlainPath reports whether CleanPath, StripSlashes and URLFormat all leave path as it is.
func isPlainPath(path string) bool {
	if path == "" || path[0] != '/' || path[len(path)-1] == '/' {
		return false
	}
	for i := 1; i < len(path); i++ {
		if path[i] == '.' || path[i] == '/' && path[i-1] == '/' {
			return false
		}
	}
	return true
}

// hasPlainRoutes reports whether each part of each route stands for one segment, or for all
// the rest. A regular expression can span segments, and so can a wildcard that starts within one.
func hasPlainRoutes(mux *chi.Mux) bool {
	plain := true
	_ = chi.Walk(mux, func(_, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		plain = plain && !strings.ContainsAny(strings.TrimSuffix(route, "/*"), ":*")
		return nil
	})
	return plain
}
