package routertest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	coder "github.com/coder/websocket"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/gorilla/websocket"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/echo5limit"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/internal/stores"
)

// patience only ends a test that has failed.
const patience = 30 * time.Second

type handler func(w http.ResponseWriter, handshake *core.Request)

type contextKey string

// A router serves /rooms/{room} behind a gate, after middleware that leaves the
// X-User header under userKey. key reads that and the room in its own idiom.
type router struct {
	serve   func(*core.Gate, handler) http.Handler
	route   string
	userKey any
	key     core.Key
}

type customContext struct{ echo.Context }

func echoRouter(wrap func(echo.Context) echo.Context) router {
	return router{
		func(gate *core.Gate, h handler) http.Handler {
			e := echo.New()
			e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
				return func(c echo.Context) error {
					c.Set("user", c.Request().Header.Get("X-User"))
					return next(wrap(c))
				}
			}, echolimit.FromGate(gate))
			e.GET("/rooms/:room", func(c echo.Context) error { h(c.Response(), echolimit.Request(c)); return nil })
			return e
		},
		"/rooms/:room", "user",
		echolimit.Key(func(c echo.Context) string { return fmt.Sprint(c.Get("user"), c.Param("room"), c.QueryParam("q")) }),
	}
}

var routers = map[string]router{
	"gin": {
		func(gate *core.Gate, h handler) http.Handler {
			gin.SetMode(gin.TestMode)
			r := gin.New()
			r.Use(func(c *gin.Context) { c.Set("user", c.GetHeader("X-User")) }, ginlimit.FromGate(gate))
			r.GET("/rooms/:room", func(c *gin.Context) { h(c.Writer, ginlimit.Request(c)) })
			return r
		},
		"/rooms/:room", "user",
		ginlimit.Key(func(c *gin.Context) string { return c.GetString("user") + c.Param("room") + c.Query("q") }),
	},
	"echo":                  echoRouter(func(c echo.Context) echo.Context { return c }),
	"echo, its own context": echoRouter(func(c echo.Context) echo.Context { return &customContext{c} }),
	"echo5": {
		func(gate *core.Gate, h handler) http.Handler {
			e := echo5.New()
			e.Use(func(next echo5.HandlerFunc) echo5.HandlerFunc {
				return func(c *echo5.Context) error {
					c.Set("user", c.Request().Header.Get("X-User"))
					return next(c)
				}
			}, echo5limit.FromGate(gate))
			e.GET("/rooms/:room", func(c *echo5.Context) error { h(c.Response(), echo5limit.Request(c)); return nil })
			return e
		},
		"/rooms/:room", "user",
		echo5limit.Key(func(c *echo5.Context) string { return fmt.Sprint(c.Get("user"), c.Param("room"), c.QueryParam("q")) }),
	},
	"chi": {
		func(gate *core.Gate, h handler) http.Handler {
			r := chi.NewRouter()
			r.Use(func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), contextKey("user"), r.Header.Get("X-User"))))
				})
			}, chilimit.FromGate(gate))
			r.Route("/rooms", func(r chi.Router) {
				r.Get("/{room}", func(w http.ResponseWriter, r *http.Request) { h(w, chilimit.Request(r)) })
			})
			return r
		},
		"/rooms/{room}", contextKey("user"),
		core.KeyFunc(func(r *core.Request) string { return chi.URLParam(r.HTTP, "room") }),
	},
}

func each(t *testing.T, test func(*testing.T, router)) {
	for name, r := range routers {
		t.Run(name, func(t *testing.T) { test(t, r) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r router) limiter(config core.Config) *core.Limiter {
	config.Logger = slog.New(slog.DiscardHandler)
	config.User = func(req *core.Request) string { return req.Value(r.userKey).(string) }
	config.Plan = func(req *core.Request) string { return req.User + "'s plan" }
	return must(core.New(config))
}

func TestGuardOutlivesItsHandler(t *testing.T) {
	each(t, func(t *testing.T, r router) {
		keys := map[string]core.Key{
			"ip": core.ByIP(), "user": core.ByUser(), "header": core.ByHeader("X-User"), "cookie": core.ByCookie("id"),
			"query": core.ByQuery("q"), "param": core.ByParam("room"), "bearer": core.ByBearer(), "framework": r.key,
			"value": core.KeyFunc(func(req *core.Request) string { return req.Value(r.userKey).(string) }),
		}
		var seen string
		limiter := r.limiter(core.Config{TrustedProxies: []string{"192.0.2.1"}, Observe: func(d core.Decision) {
			seen = fmt.Sprintln(d.Request.IP, d.Request.User, d.Request.Plan, d.Request.Route(), d.Request.Param("room"))
		}})
		// The rules come after the handshakes, as they may from a policy file.
		events := must(limiter.Gate())
		sockets := must(event.New(event.Config{Events: events}))
		var guards []*event.Guard
		server := r.serve(must(limiter.Gate()), func(_ http.ResponseWriter, handshake *core.Request) {
			guards = append(guards, must(sockets.Open(handshake, nil)))
			t.Cleanup(guards[len(guards)-1].Close)
		})
		// The third is the first again, from elsewhere, so an IP standing in for a key shows.
		for i, user := range []string{"ada", "bob", "ada", "eve"} {
			ctx, cancel := context.WithCancel(t.Context())
			req := httptest.NewRequestWithContext(ctx, http.MethodGet, "/rooms/"+user+"?q="+user, nil)
			req.Header = http.Header{"X-User": {user}, "Cookie": {"id=" + user}, "Authorization": {"Bearer " + user}, "X-Forwarded-For": {fmt.Sprint("198.51.100.", i)}}
			server.ServeHTTP(httptest.NewRecorder(), req)
			cancel()
			clear(req.Header)
		}

		once := core.FixedWindow(1, time.Hour)
		rules := []core.Rule{
			{Name: "rooms", Events: []string{"rooms"}, Routes: []string{"GET /rooms/{id}"}, Except: []string{"/rooms/bob"}, Limit: once, Key: core.ByRoute()},
			{Name: "elsewhere", Routes: []string{"/admin/*"}, Limit: core.FixedWindow(0, time.Hour)},
		}
		for name, key := range keys {
			rules = append(rules, core.Rule{Name: name, Events: []string{name}, Limit: once, Key: key})
		}
		if err := events.Update(core.Policy{Rules: rules}); err != nil {
			t.Fatal(err)
		}
		for _, rule := range rules {
			var got []bool
			for _, guard := range guards {
				got = append(got, guard.Do(event.Event{Name: rule.Name}, context.Context.Err) == nil)
			}
			exceptions := map[string]string{"ip": "[true true true true]", "elsewhere": "[true true true true]", "rooms": "[true true false false]"}
			if want := cmp.Or(exceptions[rule.Name], "[true true false true]"); fmt.Sprint(got) != want {
				t.Errorf("%s: allowed %v, want %s", rule.Name, got, want)
			}
		}
		_ = guards[1].Do(event.Event{Name: "ip"}, context.Context.Err)
		if want := "198.51.100.1 bob bob's plan " + r.route + " bob\n"; seen != want {
			t.Errorf("a rule saw %q, want %q", seen, want)
		}
	})
}

func dial(t *testing.T, server *httptest.Server, user string) (*websocket.Conn, int) {
	t.Helper()
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(server.URL, "http")+"/rooms/lobby", http.Header{"X-User": {user}})
	if response == nil {
		t.Fatal(err)
	}
	if conn != nil {
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetReadDeadline(time.Now().Add(patience))
	}
	return conn, response.StatusCode
}

// Each upgrades a request and returns a function that closes the socket.
var libraries = map[string]func(http.ResponseWriter, *http.Request) func() error{
	"coder": func(w http.ResponseWriter, r *http.Request) func() error {
		return must(coder.Accept(w, r, nil)).CloseNow
	},
	"gorilla": func(w http.ResponseWriter, r *http.Request) func() error {
		return must(new(websocket.Upgrader).Upgrade(w, r, nil)).Close
	},
}

func TestSlotIsHeldUntilTheSocketCloses(t *testing.T) {
	stores.EachLive(t, func(t *testing.T, open stores.Opener) {
		each(t, func(t *testing.T, r router) {
			for name, upgrade := range libraries {
				gate := must(r.limiter(core.Config{Store: open()}).Gate(core.Rule{Name: t.Name() + name, Limit: core.Concurrency(1), Key: core.ByUser()}))
				closers, returned := make(chan func() error, 1), make(chan struct{}, 1)
				inner := r.serve(gate, func(w http.ResponseWriter, handshake *core.Request) { closers <- upgrade(w, handshake.HTTP) })
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					defer func() { returned <- struct{}{} }()
					inner.ServeHTTP(w, r)
				}))
				t.Cleanup(server.Close)
				try := func(user string, want int) {
					t.Helper()
					_, got := dial(t, server, user)
					if <-returned; got != want {
						t.Fatalf("%s: %s got %d, want %d", name, user, got, want)
					}
				}
				try("ada", http.StatusSwitchingProtocols)
				closeFirst := <-closers
				try("ada", http.StatusTooManyRequests)
				try("bob", http.StatusSwitchingProtocols)
				_ = (<-closers)()
				_ = closeFirst()
				try("ada", http.StatusSwitchingProtocols)
				_ = (<-closers)()
			}
		})
	})
}

// serveGorilla echoes each message, on a goroutine that outlives the handler.
func serveGorilla(sockets *event.Sockets, w http.ResponseWriter, handshake *core.Request) {
	conn := must(new(websocket.Upgrader).Upgrade(w, handshake.HTTP, nil))
	guard, err := sockets.Open(handshake, func(code int, reason string) {
		_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, reason), time.Now().Add(5*time.Second))
		_ = conn.Close()
	})
	if err != nil {
		_ = conn.Close()
		return
	}
	writing := make(chan struct{}, 1) // gorilla allows one writer at a time
	write := func(text string) error {
		writing <- struct{}{}
		defer func() { <-writing }()
		return conn.WriteMessage(websocket.TextMessage, []byte(text))
	}
	go func() {
		defer conn.Close()
		defer guard.Close()
		for _, data, err := conn.ReadMessage(); err == nil; _, data, err = conn.ReadMessage() {
			e := event.Event{Name: string(data), Reply: func(r event.Refusal) { _ = write(r.Rule + " " + string(r.Reason)) }}
			_ = guard.Do(e, func(ctx context.Context) error {
				switch e.Name {
				case "panic":
					panic("in a handler")
				case "slow":
					<-ctx.Done()
				}
				return write(e.Name)
			})
		}
	}()
}

func TestGorilla(t *testing.T) {
	each(t, func(t *testing.T, r router) {
		limiter := r.limiter(core.Config{})
		sockets := must(event.New(event.Config{CloseAfter: 2, Events: must(limiter.Gate(
			core.Rule{Name: "rate", Events: []string{"hello"}, Limit: core.SlidingWindow(1, time.Hour), Key: core.Join(core.ByUser(), r.key)},
			core.Rule{Name: "time", Events: []string{"slow"}, Limit: core.Unlimited(), Timeout: 10 * time.Millisecond},
		))}))
		server := httptest.NewServer(r.serve(must(limiter.Gate()), func(w http.ResponseWriter, handshake *core.Request) { serveGorilla(sockets, w, handshake) }))
		defer server.Close()

		for _, want := range []string{"hello, time timeout, slow, rate limit, rate limit", "rate limit, time timeout, slow, rate limit"} {
			conn, _ := dial(t, server, "ada")
			names := []string{"hello", "panic", "slow", "hello", "hello"}
			if !strings.HasPrefix(want, "hello") {
				names = names[:4]
			}
			for _, name := range names {
				if err := conn.WriteMessage(websocket.TextMessage, []byte(name)); err != nil {
					t.Fatal(err)
				}
			}
			var got []string
			_, data, err := conn.ReadMessage()
			for ; err == nil; _, data, err = conn.ReadMessage() {
				got = append(got, string(data))
			}
			if strings.Join(got, ", ") != want || !websocket.IsCloseError(err, websocket.ClosePolicyViolation) {
				t.Errorf("got %q and then %v; want %s and then code 1008", got, err, want)
			}
		}
	})
}

// The race detector is what checks this.
func TestGuardOpensWhileEchosValuesChange(t *testing.T) {
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	v4, v5 := echo.New().NewContext(r, w), echo5.New().NewContext(r, w)
	for name, c := range map[string]struct {
		set       func(string, any)
		handshake *core.Request
	}{"echo": {v4.Set, echolimit.Request(v4)}, "echo5": {v5.Set, echo5limit.Request(v5)}} {
		sockets := must(event.New(event.Config{Events: must(routers[name].limiter(core.Config{}).Gate(core.Rule{
			Name: "r", Limit: core.FixedWindow(1, time.Hour), Key: routers[name].key,
		}))}))
		c.set("user", "ada")
		var wg sync.WaitGroup
		wg.Go(func() {
			for i := range 2000 {
				c.set(fmt.Sprint(i%50), i)
			}
		})
		allowed := 0
		for range 200 {
			guard := must(sockets.Open(c.handshake, nil))
			if guard.Do(event.Event{}, context.Context.Err) == nil {
				allowed++
			}
			guard.Close()
		}
		if wg.Wait(); allowed != 1 {
			t.Errorf("%s: %d events were allowed, want 1", name, allowed)
		}
	}
}
