// Package echolimit limits requests in Echo v4: on the whole server, a group or one route.
//
//	e.Use(echolimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
//
// A refusal is returned as an [*echo.HTTPError] whose Message and Internal are
// the [*core.RefusedError], so the application's error handler and logger see
// it. One that OnRefuse or a timeout has written already is not returned. The
// client's address comes from [core.Config], not from Echo's IPExtractor.
package echolimit

import (
	"context"
	"net/http"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/echobase"
	"github.com/sluice/sluice/internal/httpreq"
)

// New returns middleware that applies the rules. It panics if one is invalid.
func New(limiter *core.Limiter, rules ...core.Rule) echo.MiddlewareFunc {
	gate, err := limiter.Gate(rules...)
	if err != nil {
		panic(err)
	}
	return FromGate(gate)
}

// FromGate returns middleware that applies whatever rules the gate has.
func FromGate(gate *core.Gate) echo.MiddlewareFunc {
	if gate == nil {
		panic("echolimit: the gate is nil; check the error from Limiter.Gate")
	}
	gate.Mount()
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			if echobase.IsPre(c) {
				defer restore(c.Request().Context(), c.Request())
			}
			a := adapters.Get().(*adapter)
			a.c, a.next = c, next
			refused := gate.Serve(c.Response().Writer, c.Request(), a)
			err := a.err
			*a = adapter{}
			adapters.Put(a)
			if refused == nil {
				return err
			}
			return refuse(c, refused)
		}
	}
}

// restore gives r, which [adapter.Next] has changed in place, its own context again.
func restore(ctx context.Context, r *http.Request) { *r = *r.WithContext(ctx) }

func refuse(c echo.Context, refused *core.RefusedError) error {
	res := c.Response()
	switch {
	case refused.Answered():
		res.Status, res.Committed = refused.Status, true
	case refused.Plain():
		res.Header()[echo.HeaderContentType] = []string{core.ProblemJSON}
		return &echo.HTTPError{Code: refused.Status, Message: refused, Internal: refused}
	default:
		refused.ServeHTTP(res, c.Request())
	}
	return nil
}

// Key counts each value that f returns, as [core.KeyFunc] does.
func Key(f func(echo.Context) string) core.Key {
	if f == nil {
		return core.KeyFunc(nil)
	}
	return core.KeyFunc(func(r *core.Request) string {
		if a, ok := r.Source.(*adapter); ok {
			return f(a.c)
		}
		return ""
	})
}

// Request returns c's request as a gate sees it, for [core.Limiter.Peek] and the
// like. It is valid until the handler returns.
func Request(c echo.Context) *core.Request {
	return &core.Request{HTTP: c.Request(), Source: &adapter{c: c}}
}

// Coverage lists the server's routes with the gate's rules that cover them.
func Coverage(e *echo.Echo, gate *core.Gate) core.Coverage {
	var routes []core.Route
	for _, route := range e.Routes() {
		if route.Method != echo.RouteNotFound {
			routes = append(routes, core.Route{Method: route.Method, Path: route.Path})
		}
	}
	return gate.Cover(routes)
}

type adapter struct {
	c    echo.Context
	next echo.HandlerFunc
	err  error
}

var adapters = sync.Pool{New: func() any { return new(adapter) }}

// routed returns a context that has been through the router, which in Pre
// middleware the request's own has not.
func (a *adapter) routed(r *http.Request) echo.Context {
	if !echobase.IsPre(a.c) {
		return a.c
	}
	e := a.c.Echo()
	router := e.Routers()[r.Host]
	if router == nil {
		router = e.Router()
	}
	return echobase.Foresee(r, func(r *http.Request) echo.Context {
		c := e.NewContext(r, nil)
		router.Find(r.Method, echo.GetPath(r), c)
		return c
	})
}

func (a *adapter) Route(r *http.Request) (string, bool) { return a.routed(r).Path(), true }

func (a *adapter) Param(r *http.Request, name string) (string, bool) {
	return echobase.Unescape(r, a.routed(r).Param(name)), true
}

func (*adapter) Habits(*http.Request) core.Habits {
	return core.Habits{BindsBody: true, BindsParams: true}
}

func (a *adapter) Value(key any) any { return echobase.Value(a.c, key) }

func (*adapter) Base(w http.ResponseWriter) http.ResponseWriter { return w }

func (a *adapter) Next(w http.ResponseWriter, r *http.Request, done func(int)) {
	c, next := a.c, a.next
	if r == c.Request() { // the core has changed nothing
		a.err = next(c)
		return
	}
	res := c.Response()
	original := res.Writer
	res.Writer = w
	if echobase.IsPre(c) {
		// Echo routes by the request that it was given, so later Pre middleware,
		// which may rewrite the path or the method, must get that very one.
		*c.Request() = *r
	} else {
		c.SetRequest(r)
	}
	defer func() {
		res.Writer = original
		httpreq.KeepMultipartForm(r, c.Request())
	}()
	a.err = next(c)
	switch res := c.Response(); {
	case done == nil:
	case a.err != nil && !res.Committed:
		// Only the error handler knows the status, and it runs after all middleware.
		res.Before(func() { done(res.Status) })
	default:
		done(res.Status)
	}
}
