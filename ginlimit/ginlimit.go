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
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/core"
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
	return func(c *gin.Context) {
		a := adapters.Get().(*adapter)
		*a = adapter{c, c.Writer.Status(), c.Writer.Size()}
		refused := gate.Serve(c.Writer, c.Request, a)
		adapters.Put(a)
		if refused != nil {
			c.Abort()
			_ = c.Error(refused)
			refused.ServeHTTP(c.Writer, c.Request)
		}
	}
}

// Key counts each value that f returns, as [core.KeyFunc] does.
func Key(f func(*gin.Context) string) core.Key {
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
func Request(c *gin.Context) *core.Request {
	return &core.Request{HTTP: c.Request, Source: &adapter{c: c}}
}

// Coverage lists the router's routes with the gate's rules that cover them.
func Coverage(router *gin.Engine, gate *core.Gate) core.Coverage {
	var routes []core.Route
	for _, route := range router.Routes() {
		routes = append(routes, core.Route{Method: route.Method, Path: route.Path})
	}
	return gate.Cover(routes)
}

type adapter struct {
	c *gin.Context
	// The writer's, read before a timeout can write to it from another goroutine.
	status, size int
}

var adapters = sync.Pool{New: func() any { return new(adapter) }}

func (a *adapter) Route(*http.Request) (string, bool) { return a.c.FullPath(), true }

func (a *adapter) Param(_ *http.Request, name string) string { return a.c.Param(name) }

func (a *adapter) Value(key any) any {
	value, _ := a.c.Get(key)
	return value
}

func (a *adapter) Detach(r *http.Request) *core.Request {
	c := a.c.Copy()
	c.Request = r
	return Request(c)
}

func (a *adapter) Next(w http.ResponseWriter, r *http.Request, done func(int)) {
	c := a.c
	outer := c.Request
	if r == outer { // the core has changed nothing
		c.Next()
		return
	}
	c.Request = r
	if done != nil {
		c.Set(core.ContextKey, r.Context())
	}
	used, unwrapped := w.(gin.ResponseWriter)
	if unwrapped {
		c.Next()
	} else {
		used = a.nextWith(w, outer)
	}
	if form := c.Request.MultipartForm; form != nil {
		r.MultipartForm = form // for net/http to remove its files
	}
	switch {
	case done == nil:
	case used.Status() == http.StatusOK && !used.Written() && len(c.Errors) > 0:
		// Middleware further out is about to turn the error into a status.
		c.Writer = &statusWatcher{c.Writer, done}
	default:
		done(used.Status())
	}
}

// nextWith runs the chain with a writer that the core has wrapped. It puts back
// the outer request's context, as the inner one may be about to end.
func (a *adapter) nextWith(w http.ResponseWriter, outer *http.Request) *writer {
	c, original, inner := a.c, a.c.Writer, &writer{w, a.status, a.size}
	c.Writer = inner
	defer func() { c.Writer, c.Request = original, c.Request.WithContext(outer.Context()) }()
	c.Next()
	if !inner.Written() && inner.status != a.status {
		w.WriteHeader(inner.status)
	}
	return inner
}
