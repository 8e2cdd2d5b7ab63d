// Package ginlimit limits requests in Gin: on the whole router, a group or one route.
//
//	router.Use(ginlimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
//
// Gin applies Use only to routes that are added after it. A refusal aborts the
// chain, and is recorded with c.Error as a [*core.RefusedError]. The client's
// address comes from [core.Config], not from Gin's trusted proxies, which by
// default believe everyone.
package ginlimit

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/httpreq"
)

// New returns middleware that applies the rules. It panics if one is invalid.
func New(limiter *core.Limiter, rules ...core.Rule) gin.HandlerFunc {
	gate, err := limiter.Gate(rules...)
	if err != nil {
		panic(err)
	}
	return FromGate(gate)
}

// FromGate returns middleware that applies whatever rules the gate has.
func FromGate(gate *core.Gate) gin.HandlerFunc {
	if gate == nil {
		panic("ginlimit: the gate is nil; check the error from Limiter.Gate")
	}
	gate.Mount()
	baseOffset() // a Gin that keeps its writer elsewhere must fail now, and not in traffic
	return func(c *gin.Context) {
		refused := gate.Serve(c.Writer, c.Request, (*adapter)(c))
		if refused == nil {
			return
		}
		c.Abort()
		c.Errors = append(c.Errors, &gin.Error{Err: refused, Type: gin.ErrorTypePrivate}) // This is c.Error without its reflection.
		if refused.Answered() {
			*base(c) = discard{c.Writer.Header()}
			c.Writer.WriteHeaderNow() // or Gin would send another at the end
			c.Writer = answered{c.Writer, refused.Status}
		}
		refused.ServeHTTP(c.Writer, c.Request)
	}
}

// Key counts each value that f returns, as [core.KeyFunc] does.
func Key(f func(*gin.Context) string) core.Key {
	if f == nil {
		return core.KeyFunc(nil)
	}
	return core.KeyFunc(func(r *core.Request) string {
		if a, ok := r.Source.(*adapter); ok {
			return f((*gin.Context)(a))
		}
		return ""
	})
}

// Request returns c's request as a gate sees it, for [core.Limiter.Peek] and the
// like. It is valid until the handler returns.
func Request(c *gin.Context) *core.Request {
	return &core.Request{HTTP: c.Request, Source: (*adapter)(c)}
}

// Coverage lists the router's routes with the gate's rules that cover them.
func Coverage(router *gin.Engine, gate *core.Gate) core.Coverage {
	var routes []core.Route
	for _, route := range router.Routes() {
		routes = append(routes, core.Route{Method: route.Method, Path: route.Path})
	}
	return gate.Cover(routes)
}

type adapter gin.Context

func (a *adapter) Route(*http.Request) (string, bool) { return (*gin.Context)(a).FullPath(), true }

func (a *adapter) Param(_ *http.Request, name string) (string, bool) {
	return a.Params.ByName(name), true
}

func (*adapter) Habits(*http.Request) core.Habits {
	return core.Habits{BindsBody: true, BindsManyFormats: true, BindsFieldNames: true}
}

func (a *adapter) Value(key any) any { return lookUp((*gin.Context)(a).Get, key) }

// lookUp calls Gin's Get, which takes a string in older versions and any key in newer ones.
func lookUp[K any](get func(K) (any, bool), key any) (value any) {
	if key, ok := key.(K); ok {
		value, _ = get(key)
	}
	return value
}

func (a *adapter) Detach(r *http.Request) *core.Request {
	c := (*gin.Context)(a).Copy()
	c.Request = r
	return Request(c)
}

func (a *adapter) Base(http.ResponseWriter) http.ResponseWriter { return *base((*gin.Context)(a)) }

func (a *adapter) Next(w http.ResponseWriter, r *http.Request, done func(int)) {
	c := (*gin.Context)(a)
	if r == c.Request { // the core has changed nothing
		c.Next()
		return
	}
	c.Request = r
	if done != nil {
		c.Set(core.ContextKey, r.Context())
	}
	if _, own := w.(gin.ResponseWriter); !own {
		defer setBase(c, *base(c))
		*base(c) = w
	}
	c.Next()
	httpreq.KeepMultipartForm(r, c.Request)
	switch {
	case done == nil:
	case c.Writer.Status() == http.StatusOK && !c.Writer.Written() && len(c.Errors) > 0:
		watch(c, done) // middleware further out may turn the error into a status
	default:
		done(c.Writer.Status())
	}
}
