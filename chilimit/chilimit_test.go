package chilimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/adaptertest"
)

func ok(http.ResponseWriter, *http.Request) {}

func TestRewritingMiddlewareInEitherOrder(t *testing.T) {
	byPattern, byRoute := adaptertest.Once, adaptertest.Once
	byPattern.Routes, byRoute.Key = []string{"GET /login"}, core.ByRoute()
	rewriters := chi.Middlewares{middleware.CleanPath, middleware.StripSlashes, middleware.URLFormat, middleware.GetHead}
	for _, rule := range []core.Rule{byPattern, byRoute} {
		for place := range len(rewriters) + 1 {
			router, handled := chi.NewRouter(), 0
			router.Use(rewriters[:place]...)
			router.Use(chilimit.New(adaptertest.Limiter(t), rule))
			router.Use(rewriters[place:]...)
			router.Get("/login", func(http.ResponseWriter, *http.Request) { handled++ })
			router.Get("/*", ok)
			for _, target := range []string{"/login", "//login", "/login/", "/a/../login", "/login.json", "/./login//", "/login.x/"} {
				for _, method := range []string{http.MethodGet, http.MethodHead} {
					router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, target, nil))
				}
			}
			if handled != 1 {
				t.Errorf("by %v, in place %d: the handler ran %d times", rule.Key, place, handled)
			}
		}
	}
}

func TestRoutesAndParametersFromAnyPlace(t *testing.T) {
	type wrapper = func(http.Handler) http.Handler
	withChi := func(root, sub, endpoint wrapper) http.Handler {
		router := chi.NewRouter()
		router.Use(root)
		router.Route("/s", func(r chi.Router) {
			r.Use(sub)
			r.With(endpoint).Get("/a/{id}", ok)
			r.With(endpoint).Get("/b/{id}", ok)
		})
		return router
	}
	withMux := func(endpoint wrapper) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("GET /s/a/{id}", endpoint(http.HandlerFunc(ok)))
		mux.Handle("/s/b/{id...}", endpoint(http.HandlerFunc(ok)))
		return mux
	}
	none := func(next http.Handler) http.Handler { return next }
	for name, build := range map[string]func(wrapper) http.Handler{
		"root":           func(limit wrapper) http.Handler { return withChi(limit, none, none) },
		"subrouter":      func(limit wrapper) http.Handler { return withChi(none, limit, none) },
		"endpoint":       func(limit wrapper) http.Handler { return withChi(none, none, limit) },
		"around Chi":     func(limit wrapper) http.Handler { return limit(withChi(none, none, none)) },
		"around the mux": func(limit wrapper) http.Handler { return limit(withMux(none)) },
		"inside the mux": withMux,
	} {
		t.Run(name, func(t *testing.T) {
			rule := adaptertest.Once
			rule.Key = core.ByRoute()
			adaptertest.Expect(t, build(chilimit.New(adaptertest.Limiter(t), rule)), "200 200 429", "/s/a/1", "/s/b/1", "/s/a/2")
			rule.Key = core.ByParam("id")
			adaptertest.Expect(t, build(chilimit.New(adaptertest.Limiter(t), rule)), "200 200 429", "/s/a/1", "/s/a/2", "/s/b/%31")
		})
	}
}

func TestBadRulePanics(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, `rule "r": Limit`) {
			t.Errorf("got %s", got)
		}
	}()
	chilimit.New(adaptertest.Limiter(t), core.Rule{Name: "r"})
}

func TestParameterIsTheHandlers(t *testing.T) {
	rule := adaptertest.Once
	rule.Key = core.ByParam("id")
	build := func(chain func(limit func(http.Handler) http.Handler) chi.Middlewares) http.Handler {
		router := chi.NewRouter()
		router.Use(chain(chilimit.New(adaptertest.Limiter(t), rule))...)
		router.Get("/u/{id}", ok)
		router.Get("/u/{id}/files/*", ok)
		return router
	}
	alone := build(func(limit func(http.Handler) http.Handler) chi.Middlewares { return chi.Chain(limit) })
	adaptertest.Expect(t, alone, "200 200 200 429 400", "/u/a.com", "/u/a.org", "/u/42/files/x", "/u/42/files/a//b", "/u/42/files/../../1/files/x")
	before := build(func(limit func(http.Handler) http.Handler) chi.Middlewares {
		return chi.Chain(limit, middleware.URLFormat, middleware.StripSlashes)
	})
	after := build(func(limit func(http.Handler) http.Handler) chi.Middlewares {
		return chi.Chain(middleware.URLFormat, middleware.StripSlashes, limit)
	})
	for _, router := range []http.Handler{before, after} {
		adaptertest.Expect(t, router, "200 429 429 200", "/u/42", "/u/42.json", "/u/42/.x", "/u/42.a.json")
	}
}

func TestParameterBehindADecodingMiddleware(t *testing.T) {
	rule := adaptertest.Once
	rule.Key = core.ByParam("id")
	for _, rewrite := range []func(http.Handler) http.Handler{middleware.StripSlashes, middleware.URLFormat} {
		router, seen := chi.NewRouter(), map[string]int{}
		router.Use(chilimit.New(adaptertest.Limiter(t), rule), rewrite)
		router.Get("/otp/{id}", func(_ http.ResponseWriter, r *http.Request) { seen[chi.URLParam(r, "id")]++ })
		for _, target := range []string{"/otp/victim", "/%6Ftp/victim/", "/otp%2Fvictim/", "/otp/victim%2F", "/%6Ftp/victim.json", "/otp/victim%2Ejson"} {
			router.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil))
			if seen["victim"] != 1 {
				t.Fatalf("after %s the handler has seen %v", target, seen)
			}
		}
		adaptertest.Expect(t, router, "200 200", "/otp/a%2Fb", "/otp/%40ada")
	}
}

func TestParameterInAWrappedSubrouter(t *testing.T) {
	type wrapper = func(http.Handler) http.Handler
	rule := adaptertest.Once
	rule.Key = core.ByParam("id")
	for name, c := range map[string]struct {
		mount func(root, sub *chi.Mux, limit wrapper)
		want  string
	}{
		"inside": {func(root, sub *chi.Mux, limit wrapper) {
			sub.Use(limit)
			sub.Get("/otp/{id}", ok)
			root.Mount("/api", middleware.NoCache(sub))
		}, "400 400 400"},
		"inside, without its prefix": {func(root, sub *chi.Mux, limit wrapper) {
			sub.Use(limit)
			sub.Get("/otp/{id}", ok)
			root.Handle("/api/*", http.StripPrefix("/api", sub))
		}, "400 400 400"},
		"on its route": {func(root, sub *chi.Mux, limit wrapper) {
			sub.With(limit).Get("/otp/{id}", ok)
			root.Mount("/api", middleware.NoCache(sub))
		}, "200 200 429"},
		"around it": {func(root, sub *chi.Mux, limit wrapper) {
			sub.Get("/otp/{id}", ok)
			root.Mount("/api", limit(sub))
		}, "200 200 429"},
		"a wildcard with no such parameter": {func(root, sub *chi.Mux, limit wrapper) {
			sub.Use(limit)
			sub.Get("/*", ok)
			root.Mount("/api", sub)
		}, "200 429 429"},
	} {
		t.Run(name, func(t *testing.T) {
			root := chi.NewRouter()
			c.mount(root, chi.NewRouter(), chilimit.New(adaptertest.Limiter(t), rule))
			adaptertest.Expect(t, root, c.want, "/api/otp/a", "/api/otp/b", "/api/otp/a")
		})
	}
}

func TestFinalSlashOnAServeMux(t *testing.T) {
	mux := http.NewServeMux()
	for _, pattern := range []string{"/", "/api/", "/api/users", "/health"} {
		mux.HandleFunc(pattern, ok)
	}
	for pattern, want := range map[string]string{"/api/": "429 429 429 200 200", "/api/{$}": "429 200 200 200 200", "/": "200 200 200 200 429"} {
		limit := chilimit.New(adaptertest.Limiter(t), core.Rule{Name: "r", Limit: core.FixedWindow(0, time.Hour), Routes: []string{pattern}})
		adaptertest.Expect(t, limit(mux), want, "/api/", "/api/users", "/api/a/b", "/health", "/apis")
		adaptertest.Expect(t, limit(middleware.NoCache(mux)), want[:15], "/api/", "/api/users", "/api/a/b", "/health")
	}
}
