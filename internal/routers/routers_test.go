package routers

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echo5limit"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// An app is a service in terms that all the frameworks share.
type app struct {
	config  core.Config
	global  [][]core.Rule // each is one middleware
	routes  []route       // the default is "GET /"
	handler http.HandlerFunc
}

type route struct {
	pattern string      // "METHOD /PREFIX/{param}"
	group   []core.Rule // on the group at /PREFIX
	own     []core.Rule
}

func everywhere(rules ...core.Rule) app { return app{global: [][]core.Rule{rules}} }

func (a app) on(patterns ...string) app {
	for _, pattern := range patterns {
		a.routes = append(a.routes, route{pattern: pattern})
	}
	return a
}

func (a app) with(config core.Config) app { a.config = config; return a }

func (a app) serving(handler http.HandlerFunc) app { a.handler = handler; return a }

// split returns the route's method, its group's prefix and the rest.
func (r route) split(colons bool) (method, prefix, rest string) {
	method, rest, _ = strings.Cut(r.pattern, " ")
	if colons {
		rest = regexp.MustCompile(`\{(\w+)\}`).ReplaceAllString(rest, ":$1")
	}
	if r.group != nil {
		i := strings.LastIndex(rest, "/")
		prefix, rest = rest[:i], rest[i:]
	}
	return method, prefix, rest
}

var frameworks = map[string]func(*core.Limiter, app) http.Handler{
	"gin": func(l *core.Limiter, a app) http.Handler {
		router := gin.New()
		for _, rules := range a.global {
			router.Use(ginlimit.New(l, rules...))
		}
		for _, r := range a.routes {
			method, prefix, rest := r.split(true)
			router.Group(prefix, ginlimit.New(l, r.group...)).Handle(method, rest, ginlimit.New(l, r.own...), gin.WrapF(a.handler))
		}
		return router
	},
	"echo": func(l *core.Limiter, a app) http.Handler {
		e := echo.New()
		e.Logger.SetOutput(io.Discard)
		for _, rules := range a.global {
			e.Use(echolimit.New(l, rules...))
		}
		for _, r := range a.routes {
			method, prefix, rest := r.split(true)
			group := e.Group(prefix)
			if r.group != nil {
				group.Use(echolimit.New(l, r.group...))
			}
			group.Add(method, rest, echo.WrapHandler(a.handler), echolimit.New(l, r.own...))
		}
		return e
	},
	"echo5": func(l *core.Limiter, a app) http.Handler {
		e := echo5.New()
		e.Logger = slog.Default()
		for _, rules := range a.global {
			e.Use(echo5limit.New(l, rules...))
		}
		for _, r := range a.routes {
			method, prefix, rest := r.split(true)
			group := e.Group(prefix)
			if r.group != nil {
				group.Use(echo5limit.New(l, r.group...))
			}
			group.Add(method, rest, echo5.WrapHandler(a.handler), echo5limit.New(l, r.own...))
		}
		return e
	},
	"chi": func(l *core.Limiter, a app) http.Handler {
		router := chi.NewRouter()
		for _, rules := range a.global {
			router.Use(chilimit.New(l, rules...))
		}
		for _, r := range a.routes {
			method, prefix, rest := r.split(false)
			var group chi.Router = router
			if r.group != nil {
				group = router.Route(prefix, func(sub chi.Router) { sub.Use(chilimit.New(l, r.group...)) })
			}
			group.With(chilimit.New(l, r.own...)).Method(method, rest, a.handler)
		}
		return router
	},
}

// A site is an app on one framework.
type site struct {
	http.Handler
	t       *testing.T
	limiter *core.Limiter
	serving *atomic.Int64 // It counts the requests that the server of listen is handling.
}

func newLimiter(t *testing.T, config core.Config) *core.Limiter {
	t.Helper()
	limiter, err := core.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return limiter
}

func (a app) build(t *testing.T, framework string, open stores.Opener) site {
	if a.routes == nil {
		a = a.on("GET /")
	}
	if a.handler == nil {
		a.handler = func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
	}
	if open != nil {
		a.config.Store = open()
	}
	limiter := newLimiter(t, a.config)
	return site{Handler: frameworks[framework](limiter, a), t: t, limiter: limiter}
}

// run runs test on each framework and each store, on a clock that it moves.
func (a app) run(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	each := func(store string, server *redistest.Server) {
		for name := range frameworks {
			t.Run(store+"/"+name, func(t *testing.T) {
				stores.InBubble(t, server, func(t *testing.T, open stores.Opener) { test(t, a.build(t, name, open)) })
			})
		}
	}
	each("memory", nil)
	each("redis", redistest.Shared(t))
}

// listen runs test on each framework, behind a real server.
func (a app) listen(t *testing.T, start func(*httptest.Server), test func(*testing.T, site, *httptest.Server)) {
	for name := range frameworks {
		t.Run(name, func(t *testing.T) {
			s := a.build(t, name, nil)
			s.serving = new(atomic.Int64)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				s.serving.Add(1)
				defer s.serving.Add(-1)
				s.ServeHTTP(w, r)
			}))
			start(server)
			defer server.Close()
			test(t, s, server)
		})
	}
}

// newRequest reads "METHOD TARGET", then lines of "Name: value", then an empty
// line and a body. The name Peer sets the peer's address.
func newRequest(text string) *http.Request {
	head, body, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(head, "\n")
	method, target, _ := strings.Cut(cmp.Or(lines[0], "GET /"), " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for _, line := range lines[1:] {
		if name, value, _ := strings.Cut(line, ": "); name == "Peer" {
			r.RemoteAddr = value
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

func (s site) do(text string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, newRequest(text))
	return w
}

// expect sends the requests and compares their statuses with want.
func (s site) expect(want string, requests ...string) {
	s.t.Helper()
	var got []string
	for _, text := range requests {
		got = append(got, fmt.Sprint(s.do(text).Code))
	}
	equal(s.t, fmt.Sprintf("%q", requests), strings.Join(got, " "), want)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// headers returns the named headers' values, joined by "|".
func headers(h http.Header, names ...string) string {
	values := make([]string, len(names))
	for i, name := range names {
		values[i] = strings.Join(h.Values(name), "&")
	}
	return strings.Join(values, "|")
}
