package echo5limit_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v5"
	"github.com/labstack/echo/v5/middleware"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/echo5limit"
	"github.com/sluice/sluice/internal/adaptertest"
)

func ok(*echo.Context) error { return nil }

func nothing(next echo.HandlerFunc) echo.HandlerFunc { return next }

// An opaque writer has no Unwrap.
type opaque struct{ http.ResponseWriter }

// neighbours are middleware that changes the writer, or who writes an error.
var neighbours = map[string]echo.MiddlewareFunc{
	"none":     nothing,
	"gzip":     middleware.GzipWithConfig(middleware.GzipConfig{MinLength: 1 << 10}),
	"net/http": echo.WrapMiddleware(func(next http.Handler) http.Handler { return next }),
	"logger": middleware.RequestLoggerWithConfig(middleware.RequestLoggerConfig{
		HandleError: true, LogValuesFunc: func(*echo.Context, middleware.RequestLoggerValues) error { return nil },
	}),
	"opaque": func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			c.SetResponse(opaque{c.Response()})
			return next(c)
		}
	},
}

func quiet() *echo.Echo {
	return echo.NewWithConfig(echo.Config{Logger: slog.New(slog.DiscardHandler)})
}

func get(e *echo.Echo) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set(echo.HeaderAcceptEncoding, "gzip")
	e.ServeHTTP(w, r)
	return w
}

func TestOnlyALoginThatSucceedsIsRefunded(t *testing.T) {
	errPassword, errKnown := errors.New("wrong password"), echo.NewHTTPError(http.StatusConflict, "signed in already")
	returns := func(err error) echo.HandlerFunc { return func(*echo.Context) error { return err } }
	for name, c := range map[string]struct {
		login echo.HandlerFunc
		want  string
	}{
		"Echo's error":      {returns(echo.ErrUnauthorized), "401 429"},
		"a wrapped error":   {returns(fmt.Errorf("login: %w", echo.NewHTTPError(http.StatusForbidden, "no"))), "403 429"},
		"an unknown error":  {returns(errors.ErrUnsupported), "500 429"},
		"an error of ours":  {returns(errPassword), "401 429"},
		"a forgiven error":  {returns(errKnown), "204 204"},
		"a status":          {func(c *echo.Context) error { return c.NoContent(http.StatusUnauthorized) }, "401 429"},
		"a status and JSON": {func(c *echo.Context) error { return c.JSON(http.StatusUnauthorized, "no") }, "401 429"},
		"success":           {func(c *echo.Context) error { return c.String(http.StatusOK, "hello") }, "200 200"},
		"silence":           {ok, "200 200"},
	} {
		for neighbour, m := range neighbours {
			for place, around := range map[string][2]echo.MiddlewareFunc{"before": {m, nothing}, "after": {nothing, m}} {
				rule, e := adaptertest.Once, quiet()
				rule.Refund = core.Succeeded
				e.HTTPErrorHandler = func(c *echo.Context, err error) {
					switch {
					case errors.Is(err, errPassword):
						_ = c.NoContent(http.StatusUnauthorized)
					case errors.Is(err, errKnown):
						_ = c.NoContent(http.StatusNoContent)
					default:
						echo.DefaultHTTPErrorHandler(false)(c, err)
					}
				}
				e.GET("/", c.login, around[0], echo5limit.New(adaptertest.Limiter(t), rule), around[1])
				if got := fmt.Sprint(get(e).Code, get(e).Code); got != c.want {
					t.Errorf("%s, with %s %s the limiter: got %s, want %s", name, neighbour, place, got, c.want)
				}
			}
		}
	}
}

func TestErrorHandlerThatWritesNothingKeepsTheCharge(t *testing.T) {
	rule, e, logins := adaptertest.Once, echo.New(), 0
	rule.Refund = core.Succeeded
	e.HTTPErrorHandler = func(*echo.Context, error) {}
	e.GET("/", func(*echo.Context) error { logins++; return echo.ErrUnauthorized }, echo5limit.New(adaptertest.Limiter(t), rule))
	if adaptertest.Expect(t, e, "200 200", "/", "/"); logins != 1 {
		t.Errorf("the handler ran %d times", logins)
	}
}

func TestErrorHandlerSeesTheRefusal(t *testing.T) {
	e, seen := echo.New(), ""
	e.HTTPErrorHandler = func(c *echo.Context, err error) {
		refused, _ := errors.AsType[*core.RefusedError](err)
		failed, _ := errors.AsType[*echo.HTTPError](err)
		var coder echo.HTTPStatusCoder
		errors.As(err, &coder)
		seen = fmt.Sprintln(refused.Rule, failed.Code, failed.Message, coder.StatusCode())
		_ = c.NoContent(http.StatusTeapot)
	}
	e.GET("/", ok, echo5limit.New(adaptertest.Limiter(t), adaptertest.Once))
	if adaptertest.Expect(t, e, "200 418", "/", "/"); seen != "r 429 Too many requests. 429\n" {
		t.Errorf("the error handler has seen %q", seen)
	}
}

func TestTimeoutIsTheOnlyAnswer(t *testing.T) {
	for name, m := range neighbours {
		synctest.Test(t, func(t *testing.T) {
			e := quiet()
			e.GET("/", func(c *echo.Context) error {
				time.Sleep(time.Minute)
				return c.String(http.StatusOK, "late")
			}, m, echo5limit.New(adaptertest.Limiter(t), core.Rule{Name: "r", Limit: core.Unlimited(), Timeout: time.Second}))
			if w := get(e); w.Code != http.StatusServiceUnavailable || !strings.Contains(w.Body.String(), `"timeout"`) || strings.Contains(w.Body.String(), "late") {
				t.Errorf("%s: got %d %q", name, w.Code, w.Body)
			}
		})
	}
}

func TestParameterIsDecodedOnce(t *testing.T) {
	for _, config := range []echo.RouterConfig{{}, {UnescapePathParamValues: true}, {UseEscapedPathForMatching: true}} {
		rule, e := adaptertest.Once, echo.NewWithConfig(echo.Config{Router: echo.NewRouter(config)})
		rule.Key = core.ByParam("id")
		e.GET("/:other/:id", ok, echo5limit.New(adaptertest.Limiter(t), rule))
		adaptertest.Expect(t, e, "200 429 200 429", "/x/A", "/x/%41", "/x/%25%341", "/x/%254%31")
		// Here the path does not show which of the two the router has given.
		w := httptest.NewRecorder()
		if e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/%42/%2542", nil)); w.Code == http.StatusOK {
			adaptertest.Expect(t, e, "429", "/x/%25%342")
		} else if w.Code != http.StatusBadRequest {
			t.Errorf("%+v: got %d", config, w.Code)
		}
	}
}

func TestPreForeseesTheRoute(t *testing.T) {
	rule, e, seen := adaptertest.Once, echo.New(), ""
	rule.Key, rule.Routes, rule.Timeout = core.Join(core.ByRoute(), core.ByParam("id")), []string{"DELETE /:kind/:id"}, time.Minute
	e.Pre(echo5limit.New(adaptertest.Limiter(t), rule), middleware.RemoveTrailingSlash(), middleware.MethodOverride())
	for _, route := range []string{"/otp/:id", "/pin/:id"} {
		e.DELETE(route, func(c *echo.Context) error { seen += c.Param("id"); return nil })
	}
	for _, request := range []string{"DELETE /otp/a", "DELETE /otp/%61/", "POST /otp/a", "POST /otp/b/", "DELETE /otp/b", "DELETE /pin/a"} {
		method, target, _ := strings.Cut(request, " ")
		r := httptest.NewRequest(method, target, nil)
		r.Header.Set(echo.HeaderXHTTPMethodOverride, http.MethodDelete)
		e.ServeHTTP(httptest.NewRecorder(), r)
	}
	if seen != "aba" {
		t.Errorf("the handlers have seen %q", seen)
	}
}

func TestHandlerPeeksAtItsOwnKey(t *testing.T) {
	rule, limiter, e := adaptertest.Once, adaptertest.Limiter(t), echo.New()
	rule.Key = echo5limit.Key(func(c *echo.Context) string { return c.QueryParam("u") })
	e.GET("/", func(c *echo.Context) error {
		usage, err := limiter.Peek(c.Request().Context(), "r", echo5limit.Request(c))
		if usage.Used != 1 {
			t.Errorf("peeked at %+v", usage)
		}
		return err
	}, echo5limit.New(limiter, rule))
	adaptertest.Expect(t, e, "200 200 429", "/?u=a", "/?u=b", "/?u=a")
}

func TestBadRulePanics(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, `rule "r": Limit`) {
			t.Errorf("got %s", got)
		}
	}()
	echo5limit.New(adaptertest.Limiter(t), core.Rule{Name: "r"})
}
