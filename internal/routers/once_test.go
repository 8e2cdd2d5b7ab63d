package routers

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echo5limit"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/ginlimit"
	"github.com/sluice/sluice/internal/bulk"
	"github.com/sluice/sluice/internal/stores"
)

// subrequest returns a clone of r for another path, which Chi routes afresh.
func subrequest(r *http.Request, path string) *http.Request {
	sub := r.Clone(context.WithValue(r.Context(), chi.RouteCtxKey, nil))
	sub.URL.Path = path
	return sub
}

func TestBatchPaysForItsRequests(t *testing.T) {
	plain := core.Rule{Name: "r", Limit: core.SlidingWindow(5, time.Hour)}
	refunding := plain
	refunding.Refund = func(status int) bool { return status >= 500 }
	for kind, rule := range map[string]core.Rule{"plain": plain, "with Refund": refunding} {
		for way, c := range map[string]struct {
			send func(http.Handler, http.ResponseWriter, *http.Request)
			runs int64
		}{
			"clones": {func(router http.Handler, _ http.ResponseWriter, r *http.Request) {
				router.ServeHTTP(httptest.NewRecorder(), subrequest(r, "/"))
			}, 5},
			"new ones on its writer": {func(router http.Handler, w http.ResponseWriter, _ *http.Request) {
				router.ServeHTTP(w, newRequest(""))
			}, 4},
		} {
			t.Run(kind+"/"+way, func(t *testing.T) {
				if rule.Refund == nil { // With nothing to finish, the batch's charge pays for none of its requests.
					c.runs = 4
				}
				var router http.Handler
				var ran atomic.Int64
				everywhere(rule).on("GET /", "GET /batch").serving(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path != "/batch" {
						ran.Add(1)
						return
					}
					for range 100 {
						c.send(router, w, r)
					}
				}).run(t, func(t *testing.T, s site) {
					router = s
					ran.Store(0)
					s.do("GET /batch")
					equal(t, "requests that ran", ran.Load(), c.runs)
				})
			})
		}
	}
}

func TestBatchInParallelSharesOneSlot(t *testing.T) {
	var router http.Handler
	var ran atomic.Int64
	everywhere(core.Rule{Name: "r", Limit: core.Concurrency(1)}).on("GET /", "GET /batch").serving(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/batch" {
			ran.Add(1)
			time.Sleep(time.Second)
			return
		}
		for range 3 { // rounds, each of which can use the batch's slot
			var wg sync.WaitGroup
			for range 20 {
				wg.Go(func() { router.ServeHTTP(httptest.NewRecorder(), subrequest(r, "/")) })
			}
			wg.Wait()
		}
	}).run(t, func(t *testing.T, s site) {
		router = s
		ran.Store(0)
		s.do("GET /batch")
		equal(t, "requests that ran", ran.Load(), 3)
	})
}

func TestBatchThatSucceedsHidesNoFailure(t *testing.T) {
	for name, rule := range map[string]core.Rule{"Refund": {Refund: core.Succeeded}, "ResetOn": {ResetOn: core.Succeeded}} {
		rule.Name, rule.Limit = "login", core.SlidingWindow(3, time.Hour)
		t.Run(name, func(t *testing.T) {
			var router http.Handler
			everywhere(rule).on("GET /login", "GET /batch").serving(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/batch" {
					router.ServeHTTP(httptest.NewRecorder(), subrequest(r, "/login"))
				} else if r.URL.RawQuery != "right" {
					w.WriteHeader(http.StatusUnauthorized)
				}
			}).run(t, func(_ *testing.T, s site) {
				router = s
				s.expect("200 200 200 200 200 200 200 429", each("GET /batch?", "right", "right", "right", "right", "a", "b", "c", "d")...)
			})
		})
	}
}

func mustGate(t *testing.T, open stores.Opener, rules ...core.Rule) *core.Gate {
	t.Helper()
	gate, err := newLimiter(t, core.Config{Store: open()}).Gate(rules...)
	if err != nil {
		t.Fatal(err)
	}
	return gate
}

// mounts puts a gate in front of a handler, on each framework.
var mounts = map[string]func(*core.Gate, http.Handler) http.Handler{
	"gin": func(gate *core.Gate, next http.Handler) http.Handler {
		router := gin.New()
		router.GET("/", ginlimit.FromGate(gate), gin.WrapH(next))
		return router
	},
	"echo": func(gate *core.Gate, next http.Handler) http.Handler {
		e := echo.New()
		e.GET("/", echo.WrapHandler(next), echolimit.FromGate(gate))
		return e
	},
	"echo5": func(gate *core.Gate, next http.Handler) http.Handler {
		e := echo5.New()
		e.GET("/", echo5.WrapHandler(next), echo5limit.FromGate(gate))
		return e
	},
	"chi": func(gate *core.Gate, next http.Handler) http.Handler { return chilimit.FromGate(gate)(next) },
}

func TestGateMetAgainBehindATimeoutHandler(t *testing.T) {
	for name, mount := range mounts {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				gate := mustGate(t, open, core.Rule{Name: "r", Limit: core.SlidingWindow(10, time.Hour)})
				inner := mount(gate, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
				s := site{Handler: mount(gate, http.TimeoutHandler(inner, time.Hour, "")), t: t}
				s.expect(strings.Repeat("200 ", 10)+"429", make([]string, 11)...)
			})
		})
	}
}

// Each runs the limited handler again if it has not succeeded.
var retriers = map[string]func(gate *core.Gate, succeeds func() bool) http.Handler{
	"gin": func(gate *core.Gate, succeeds func() bool) http.Handler {
		router := gin.New()
		router.GET("/", func(c *gin.Context) {
			if c.Next(); len(c.Errors) > 0 && !c.Writer.Written() {
				router.HandleContext(c)
			}
		}, ginlimit.FromGate(gate), func(c *gin.Context) {
			if !succeeds() {
				_ = c.Error(http.ErrNotSupported)
			}
		})
		return router
	},
	"echo": func(gate *core.Gate, succeeds func() bool) http.Handler {
		e := echo.New()
		e.GET("/", func(echo.Context) error {
			if !succeeds() {
				return echo.ErrBadGateway
			}
			return nil
		}, func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				if next(c) == nil {
					return nil
				}
				return next(c)
			}
		}, echolimit.FromGate(gate))
		return e
	},
	"echo5": func(gate *core.Gate, succeeds func() bool) http.Handler {
		e := echo5.New()
		e.GET("/", func(*echo5.Context) error {
			if !succeeds() {
				return echo5.ErrBadGateway
			}
			return nil
		}, func(next echo5.HandlerFunc) echo5.HandlerFunc {
			return func(c *echo5.Context) error {
				if next(c) == nil {
					return nil
				}
				return next(c)
			}
		}, echo5limit.FromGate(gate))
		return e
	},
	"chi": func(gate *core.Gate, succeeds func() bool) http.Handler {
		var last *http.Request // as a middleware that keeps the handler's request has it
		limited := chilimit.FromGate(gate)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if !succeeds() {
				last = r
			}
		}))
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			last = nil
			if limited.ServeHTTP(w, r); last != nil {
				limited.ServeHTTP(w, last)
			}
		})
	},
}

func TestChainThatRunsAgainTakesASlotAgain(t *testing.T) {
	for name, retrier := range retriers {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				gate := mustGate(t, open, core.Rule{Name: "r", Limit: core.Concurrency(1)})
				var held []int64
				s := site{t: t, limiter: gate.Limiter()}
				s.Handler = retrier(gate, func() bool {
					held = append(held, s.slots())
					return len(held) > 1
				})
				s.expect("200", "")
				equal(t, "slots held in each try", fmt.Sprint(held), "[1 1]")
			})
		})
	}
}

func TestLongPathIsReadAFewTimes(t *testing.T) {
	var rules []core.Rule
	for i := range 1000 {
		rule := perMinute(1, core.ByIP(), fmt.Sprintf("/{tenant}/v%d/*", i), fmt.Sprintf("/a/{id}/x%d", i))
		rule.Except = []string{fmt.Sprintf("/a/{id}/y%d", i)}
		rules = append(rules, named(fmt.Sprint(i), rule))
	}
	for name := range frameworks {
		s := everywhere(rules...).build(t, name, nil)
		for _, size := range bulk.Size([]int{1 << 20, 10 << 20}, []int{1 << 20}) {
			for _, filler := range []string{"%61", "a/", "//", "/.."} {
				r, w := newRequest("GET /%61//"+strings.Repeat(filler, size/len(filler))), httptest.NewRecorder()
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				s.ServeHTTP(w, r)
				runtime.ReadMemStats(&after)
				if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 12*uint64(size) {
					t.Errorf("%s, %q: a path of %d bytes took %d", name, filler, size, allocated)
				}
			}
		}
	}
}
