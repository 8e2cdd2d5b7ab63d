package echolimit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echolimit"
	"github.com/sluice/sluice/internal/adaptertest"
)

func TestStatusOfAReturnedError(t *testing.T) {
	errFine := errors.New("nothing to do")
	for _, c := range []struct {
		err  error
		want string
	}{
		{echo.NewHTTPError(http.StatusUnauthorized), "401 429"},
		{fmt.Errorf("wrapped: %w", echo.NewHTTPError(http.StatusOK)), "500 429"},
		{errFine, "204 204"},
	} {
		rule, e, handled := adaptertest.Once, echo.New(), 0
		rule.Refund = core.Succeeded
		e.HTTPErrorHandler = func(err error, c echo.Context) {
			if handled++; errors.Is(err, errFine) {
				_ = c.NoContent(http.StatusNoContent)
				return
			}
			e.DefaultHTTPErrorHandler(err, c)
		}
		e.GET("/", func(echo.Context) error { return c.err }, echolimit.New(adaptertest.Limiter(t), rule))
		if adaptertest.Expect(t, e, c.want, "/", "/"); handled != 2 {
			t.Errorf("%v: the error handler ran %d times", c.err, handled)
		}
	}
}

func TestErrorHandlerSeesTheRefusal(t *testing.T) {
	e := echo.New()
	e.HTTPErrorHandler = func(err error, c echo.Context) {
		if _, ok := errors.AsType[*core.RefusedError](err); ok {
			_ = c.NoContent(http.StatusTeapot)
		}
	}
	e.GET("/", ok, echolimit.New(adaptertest.Limiter(t), adaptertest.Once))
	adaptertest.Expect(t, e, "200 418", "/", "/")
}

func ok(echo.Context) error { return nil }

func TestPreKnowsTheRoute(t *testing.T) {
	rule, e := adaptertest.Once, echo.New()
	rule.Key = core.Join(core.ByRoute(), core.ByParam("id"))
	e.Pre(echolimit.New(adaptertest.Limiter(t), rule))
	e.GET("/a/:id", ok)
	e.GET("/b/:id", ok)
	adaptertest.Expect(t, e, "200 200 200 429", "/a/1", "/b/1", "/a/2", "/a/%31")
}

func TestLaterPreMiddlewareStillRoutes(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Minute} {
		e := echo.New()
		limit := echolimit.New(adaptertest.Limiter(t), core.Rule{Name: "r", Limit: core.FixedWindow(4, time.Hour), Timeout: timeout})
		e.Pre(limit, func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				r := c.Request()
				r.Method, r.URL, r.RequestURI = http.MethodDelete, &url.URL{Path: "/new"}, "/new"
				return next(c)
			}
		})
		e.DELETE("/new", ok, limit)
		adaptertest.Expect(t, e, "200 200", "/old", "/new/")
		again := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/new", nil)
		for _, want := range []int{200, 200, 429} {
			w := httptest.NewRecorder()
			if e.ServeHTTP(w, again); w.Code != want || again.Context() != t.Context() {
				t.Errorf("got %d, want %d and the request's own context", w.Code, want)
			}
		}
	}
}

func TestKeysReadEchosContext(t *testing.T) {
	for _, key := range []core.Key{
		echolimit.Key(func(c echo.Context) string { return fmt.Sprint(c.Get("user")) }),
		core.KeyFunc(func(r *core.Request) string { return fmt.Sprint(r.Value("user")) }),
	} {
		rule, limiter, e := adaptertest.Once, adaptertest.Limiter(t), echo.New()
		rule.Key = key
		e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				c.Set("user", c.QueryParam("u"))
				return next(c)
			}
		}, echolimit.New(limiter, rule))
		e.GET("/", func(c echo.Context) error {
			usage, err := limiter.Peek(c.Request().Context(), "r", echolimit.Request(c))
			if usage.Used != 1 {
				t.Errorf("peeked at %+v", usage)
			}
			return err
		})
		adaptertest.Expect(t, e, "200 200 429", "/?u=a", "/?u=b", "/?u=a")
	}
}

func TestBadRulePanics(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, `rule "r": Limit`) {
			t.Errorf("got %s", got)
		}
	}()
	echolimit.New(adaptertest.Limiter(t), core.Rule{Name: "r"})
}

func TestRefundAfterAnOuterContextHasEnded(t *testing.T) {
	rule, e := adaptertest.Once, echo.New()
	rule.Refund = func(status int) bool { return status >= http.StatusInternalServerError }
	e.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			ctx, cancel := context.WithCancel(c.Request().Context())
			defer cancel()
			c.SetRequest(c.Request().WithContext(ctx))
			return next(c)
		}
	})
	e.GET("/", func(echo.Context) error { return echo.ErrBadGateway }, echolimit.New(adaptertest.Limiter(t), rule))
	adaptertest.Expect(t, e, "502 502", "/", "/")
}

func TestRewritingPreMiddlewareAfterTheLimiter(t *testing.T) {
	rule := adaptertest.Once
	rule.Key, rule.Routes = core.ByParam("id"), []string{"DELETE /otp/:id"}
	e, seen := echo.New(), ""
	e.Pre(echolimit.New(adaptertest.Limiter(t), rule), middleware.RemoveTrailingSlash(), middleware.MethodOverride())
	e.DELETE("/otp/:id", func(c echo.Context) error { seen += c.Param("id"); return nil })
	for _, request := range []string{"DELETE /otp/a", "DELETE /otp/a/", "POST /otp/a", "POST /otp/b/", "DELETE /otp/b"} {
		method, target, _ := strings.Cut(request, " ")
		r := httptest.NewRequest(method, target, nil)
		r.Header.Set(echo.HeaderXHTTPMethodOverride, http.MethodDelete)
		e.ServeHTTP(httptest.NewRecorder(), r)
	}
	if seen != "ab" {
		t.Errorf("the handler has seen %q", seen)
	}
}
