// Package chilimit limits requests in Chi: on the whole router, a group or one
// route. Its middleware has the standard signature, and also serves plain net/http
// and Connect.
//
//	r.Use(chilimit.New(limiter, core.Rule{Name: "api", Limit: core.SlidingWindow(100, time.Minute)}))
//
// To know routes and parameters in an [http.ServeMux], it must wrap the mux
// itself or one of its handlers. Do not put it after Chi's RealIP, which lets
// any client choose its address; use [core.Config.TrustedProxies].
// Add all of a router's routes before it serves its first request.
package chilimit

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/internal/wrap"

	"github.com/sluice/sluice/core"
)

// New returns middleware that applies the rules. It panics if one is invalid.
func New(limiter *core.Limiter, rules ...core.Rule) func(http.Handler) http.Handler {
	gate, err := limiter.Gate(rules...)
	if err != nil {
		panic(err)
	}
	return FromGate(gate)
}

// FromGate returns middleware that applies whatever rules the gate has.
func FromGate(gate *core.Gate) func(http.Handler) http.Handler {
	if gate == nil {
		panic("chilimit: the gate is nil; check the error from Limiter.Gate")
	}
	return func(next http.Handler) http.Handler {
		gate.Mount()
		return &adapter{gate: gate, next: next}
	}
}

// Request returns r as a gate sees it, for [core.Limiter.Peek] and the like. It
// is valid until the handler returns.
func Request(r *http.Request) *core.Request { return &core.Request{HTTP: r, Source: &adapter{}} }

// Coverage lists the router's routes with the gate's rules that cover them.
func Coverage(router chi.Routes, gate *core.Gate) core.Coverage {
	var routes []core.Route
	_ = chi.Walk(router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		routes = append(routes, core.Route{Method: method, Path: path})
		return nil
	})
	return gate.Cover(routes)
}

type adapter struct {
	gate   *core.Gate
	next   http.Handler
	hidden sync.Once // It warns of a subrouter that cannot be looked into.
	root   root
}

func (a *adapter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if refused := a.gate.Serve(w, r, a); refused != nil {
		refused.ServeHTTP(w, r)
	}
}

func (a *adapter) Route(r *http.Request) (string, bool) {
	found := a.find(r, "")
	return found.pattern, found.known
}

func (a *adapter) Param(r *http.Request, name string) (string, bool) {
	found := a.find(r, name)
	if found.hidden && found.param == "" && a.gate != nil {
		a.hidden.Do(func() {
			a.gate.Limiter().Logger().Warn("sluice: refusing requests whose parameter is hidden in a wrapped subrouter; "+
				"put the limiter on its routes with With, or directly around it", "param", name, "route", found.pattern)
		})
		return "", false
	}
	return found.param, !found.unsure
}

// Habits takes any router but Chi for a ServeMux, which may lie behind other middleware.
func (a *adapter) Habits(r *http.Request) core.Habits {
	_, wrapsMux := a.next.(*http.ServeMux)
	_, wrapsChi := a.next.(chi.Routes)
	return core.Habits{Subtrees: wrapsMux || !wrapsChi && chi.RouteContext(r.Context()) == nil}
}

func (*adapter) Value(any) any { return nil } // Chi keeps values in the request's context

func (a *adapter) Detach(r *http.Request) *core.Request {
	if live := chi.RouteContext(r.Context()); live != nil {
		// Context.Clone is newer than the oldest Chi that this works with.
		kept := &chi.Context{
			Routes: live.Routes, RoutePath: live.RoutePath, RouteMethod: live.RouteMethod, RoutePatterns: slices.Clone(live.RoutePatterns),
			URLParams: chi.RouteParams{Keys: slices.Clone(live.URLParams.Keys), Values: slices.Clone(live.URLParams.Values)},
		}
		r = r.WithContext(context.WithValue(r.Context(), chi.RouteCtxKey, kept))
	}
	return &core.Request{HTTP: r, Source: a}
}

func (*adapter) Base(w http.ResponseWriter) http.ResponseWriter { return w }

func (a *adapter) Next(w http.ResponseWriter, r *http.Request, done func(int)) {
	if done == nil {
		a.next.ServeHTTP(w, r)
		return
	}
	w, status := wrap.NoteStatus(w)
	a.next.ServeHTTP(w, r)
	done(cmp.Or(status.Code, http.StatusOK))
}
