// Package echo5limit limits requests in Echo v5: on the whole server, a group or one route.
//
//	e.Use(echo5limit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
//
// A refusal is returned as an error, so the application's error handler and logger
// see it. It is an [echo.HTTPStatusCoder], and [errors.As] finds in it both an
// [*echo.HTTPError] and the [*core.RefusedError]. One that OnRefuse or a timeout
// has written already is not returned. The client's address comes from
// [core.Config], not from Echo's IPExtractor.
package echo5limit

import (
	"net/http"
	"reflect"
	"strings"
	"sync"

	"github.com/labstack/echo/v5"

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
		panic("echo5limit: the gate is nil; check the error from Limiter.Gate")
	}
	gate.Mount()
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			res := response(c)
			a := adapters.Get().(*adapter)
			a.c, a.res, a.next = c, res, next
			refused := gate.Serve(res.ResponseWriter, c.Request(), a)
			err := a.err
			*a = adapter{}
			adapters.Put(a)
			if refused == nil {
				return err
			}
			return refuse(c, res, refused)
		}
	}
}

// Key counts each value that f returns, as [core.KeyFunc] does.
func Key(f func(*echo.Context) string) core.Key {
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
func Request(c *echo.Context) *core.Request {
	return &core.Request{HTTP: c.Request(), Source: &adapter{c: c}}
}

// Coverage lists the server's routes with the gate's rules that cover them.
func Coverage(e *echo.Echo, gate *core.Gate) core.Coverage {
	var routes []core.Route
	for _, route := range e.Router().Routes() {
		switch route.Method {
		case echo.RouteNotFound:
		case echo.RouteAny:
			routes = append(routes, core.Route{Path: route.Path})
		default:
			routes = append(routes, core.Route{Method: route.Method, Path: route.Path})
		}
	}
	return gate.Cover(routes)
}

type adapter struct {
	c    *echo.Context
	res  *echo.Response
	next echo.HandlerFunc
	err  error
}

var adapters = sync.Pool{New: func() any { return new(adapter) }}

// routed returns a context that has been through the router, which in Pre
// middleware the request's own has not.
func (a *adapter) routed(r *http.Request) *echo.Context {
	if !echobase.IsPre(a.c) {
		return a.c
	}
	e := a.c.Echo()
	return echobase.Foresee(r, func(r *http.Request) *echo.Context {
		c := e.NewContext(r, nil)
		e.Router().Route(c)
		return c
	})
}

func (a *adapter) Route(r *http.Request) (string, bool) { return a.routed(r).Path(), true }

// Param sees from the path whether the router has decoded the value, as that is a
// setting which the router does not show.
func (a *adapter) Param(r *http.Request, name string) (string, bool) {
	value := a.routed(r).Param(name)
	plain := echobase.Unescape(r, value)
	if plain == value || !strings.Contains(r.URL.Path, value) {
		return plain, true
	}
	return value, !strings.Contains(r.URL.RawPath, value)
}

func (*adapter) Habits(*http.Request) core.Habits {
	return core.Habits{BindsBody: true, BindsParams: true}
}

func (a *adapter) Value(key any) any { return echobase.Value(a.c, key) }

func (a *adapter) Detach(r *http.Request) *core.Request {
	routed, c := a.routed(r), a.c.Echo().NewContext(r, nil)
	route, values := routed.RouteInfo(), routed.PathValues()
	c.InitializeRoute(&route, &values) // copies the values
	c.SetPath(routed.Path())
	for _, name := range echobase.ValueNames[map[string]any](reflect.ValueOf(a.c).Elem()) {
		c.Set(name, a.c.Get(name))
	}
	return Request(c)
}

func (*adapter) Base(w http.ResponseWriter) http.ResponseWriter { return w }

func (a *adapter) Next(w http.ResponseWriter, r *http.Request, done func(int)) {
	c, res := a.c, a.res
	if r == c.Request() { // the core has changed nothing
		a.err = a.next(c)
		return
	}
	original := res.ResponseWriter
	res.ResponseWriter = w
	c.SetRequest(r)
	defer func() {
		res.ResponseWriter = original
		httpreq.KeepMultipartForm(r, c.Request())
	}()
	if done == nil {
		a.err = a.next(c)
		return
	}
	var status int
	if status, a.err = statusOf(c, res, a.next); a.err != nil && !res.Committed {
		// Only the error handler knows the status, and it runs after all middleware.
		res.Before(func() { done(res.Status) })
		return
	}
	done(status)
}
