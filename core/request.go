package core

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"

	"github.com/sluice/sluice/core/internal/body"
	"github.com/sluice/sluice/core/internal/keypart"
)

// A Request is whatever passes a gate: an HTTP request, a socket event, a job.
//
// A gate works on its own copy. A function in a rule or a config gets that
// copy, with IP, User and Plan filled in, and must not keep it.
type Request struct {
	HTTP *http.Request // HTTP is nil for any other kind of request.

	// IP, User and Plan, when set, override what the limiter's Config would find.
	IP         netip.Addr
	User, Plan string

	// Event and Connection name a socket event and its socket.
	Event, Connection string
	// Size is an event's length in bytes, for a rule's Cost.
	Size int64

	// Source gives the route, its parameters and the framework's values. An adapter
	// sets it, as in ginlimit.Request. It may be nil.
	Source Source

	// Parts gives parts of the key directly, by their names in [Key.Parts], such as "json:email". It
	// lets methods such as [Limiter.Reset] name a key without making up an HTTP request. The part "ip"
	// comes only from IP.
	Parts map[string]string
	// Digest, from a [Decision], names the whole key to those methods. A gate ignores it.
	Digest KeyDigest

	route      string
	routeState routeState
	maxBody    int64

	// A gate sets these while it resolves the request.
	reader *bodyReader
	events listedEvents
	shadow bool        // The rule that is reading is in shadow.
	unsure *body.Error // This says why the handler might read the request differently.
}

// A Source is what a router knows of a request. It is only for adapters. A Source that is also a
// [Detacher] can serve a socket's events.
type Source interface {
	// Route returns the pattern of the route that r takes, or "" if it matches
	// none. known is false if the router cannot tell.
	Route(r *http.Request) (pattern string, known bool)
	// Param returns a path parameter, unescaped, or "" if there is none. sure is false
	// if the handler might get another value, as when later middleware may clean the
	// path. The request is then refused.
	Param(r *http.Request, name string) (value string, sure bool)
	// Value returns what middleware has left in the framework's own context, or nil.
	Value(key any) any
}

// A Detacher is a [Source] that can outlive its handler. It is only for adapters.
type Detacher interface {
	// Detach returns r with a Source that shares nothing that the framework
	// recycles. r is the caller's own copy of the HTTP request.
	Detach(r *http.Request) *Request
}

// Habits are the ways in which a framework reads a request that a gate must allow for. They are only
// for adapters.
type Habits struct {
	// Subtrees says that a route that ends in a slash serves every path under
	// it, as in an [http.ServeMux]. A rule's Routes then do too.
	Subtrees bool
	// BindsBody says that a binder fills one struct from the query or from a JSON or XML body.
	BindsBody bool
	// BindsManyFormats says that the binder also reads YAML, TOML, MessagePack and BSON.
	BindsManyFormats bool
	// BindsFieldNames says that the binder takes a field with no tag from the query, by its Go name.
	BindsFieldNames bool
	// BindsParams says that the binder first fills the struct from the path's parameters.
	BindsParams bool
}

// A Framework is a [Source] that has [Habits]. It is only for adapters. Any other Source has no
// habits.
type Framework interface {
	Habits(r *http.Request) Habits
}

func (r *Request) habits() Habits {
	if framework, ok := r.Source.(Framework); ok && r.HTTP != nil {
		return framework.Habits(r.HTTP)
	}
	return Habits{}
}

// A PathRouter is a [Source] that must do work to find a route, and can tell when the route
// follows from the path alone. A gate then asks for the route only if it needs the text.
// It is only for those who write an adapter.
type PathRouter interface {
	// RouteByPath returns nil unless the router will match r's path as it is, each segment
	// to one of the route's or to a final wildcard. Otherwise it returns a function that gives
	// the route for r's method and path, which may be called later and on any goroutine.
	RouteByPath(r *http.Request) func(method, path string) string
}

// routeByPath returns the function of a [PathRouter], or nil if the route must be asked for.
func (r *Request) routeByPath() func(method, path string) string {
	if router, ok := r.Source.(PathRouter); ok && r.HTTP != nil && r.HTTP.URL != nil && r.Parts == nil {
		return router.RouteByPath(r.HTTP)
	}
	return nil
}

type routeState uint8

const (
	routeUnread routeState = iota
	routeKnown
	routeUnknown
)

// Route returns the router's pattern for the request, such as "/users/:id",
// without a final slash. It is "" if there is none.
func (r *Request) Route() string {
	route, _ := r.lookUpRoute()
	return route
}

func (r *Request) lookUpRoute() (string, bool) {
	if r.routeState == routeUnread {
		route, known := r.Parts[keypart.Route]
		if !known && r.Source != nil {
			route, known = r.Source.Route(r.HTTP)
		}
		r.setRoute(route, known)
	}
	return r.route, r.routeState == routeKnown
}

func (r *Request) setRoute(route string, known bool) {
	if len(route) > 1 {
		route = strings.TrimSuffix(route, "/")
	}
	r.route, r.routeState = route, routeUnknown
	if known {
		r.routeState = routeKnown
	}
}

// Param returns a path parameter, unescaped, or "". If the path can be read in
// two ways, the rule that asked refuses the request.
func (r *Request) Param(name string) string {
	switch {
	case r.Source != nil:
		value, sure := r.Source.Param(r.HTTP, name)
		if !sure {
			r.unsure = &body.Error{Status: http.StatusBadRequest, Cause: "the path's parameters can be read in more than one way"}
		}
		return value
	case r.HTTP != nil:
		return r.HTTP.PathValue(name)
	}
	return ""
}

// Value returns what earlier middleware has left under key in the Gin or Echo
// context, or else in the HTTP request's context. It is nil if there is nothing.
func (r *Request) Value(key any) any {
	if r.Source != nil {
		if value := r.Source.Value(key); value != nil {
			return value
		}
	}
	if r.HTTP == nil {
		return nil
	}
	return r.HTTP.Context().Value(key)
}

// Body returns the HTTP request's body, which must not be changed. The body is read once, and left
// whole for the handler. If it exceeds [Config.MaxBody] or cannot be read, Body returns an error and
// the rule that asked refuses the request. Body also returns an error, and reads nothing, if the
// gate's other rules refuse the request. The body of a Connect call by GET is the message in its query.
func (r *Request) Body() ([]byte, error) {
	if r.HTTP == nil {
		return nil, nil
	}
	data, _, err := r.plain().Payload()
	if err != nil {
		r.unsure = err
		return nil, err
	}
	return data, nil
}

// plain returns the HTTP request as net/http reads it.
func (r *Request) plain() body.Source {
	s := body.Source{HTTP: r.HTTP, Limit: cmp.Or(r.maxBody, defaultMaxBody)}
	if r.reader != nil {
		s.Keeper, s.Passive = r.reader, r.shadow
	}
	return s
}

// bound returns the HTTP request as the framework's binder reads it.
func (r *Request) bound() body.Source {
	s, habits := r.plain(), r.habits()
	s.BindsBody, s.BindsManyFormats, s.BindsFieldNames = habits.BindsBody, habits.BindsManyFormats, habits.BindsFieldNames
	return s
}

// field is like bound, and adds the path parameter that the binder would give the named field.
func (r *Request) field(name string) body.Source {
	s := r.bound()
	if r.habits().BindsParams {
		s.Param = r.Param(name)
	}
	return s
}

// checked returns a value read from the body, and notes an error for the gate.
func (r *Request) checked(value string, err *body.Error) string {
	r.unsure = cmp.Or(r.unsure, err)
	return value
}

// detached returns what identifies r, safe to keep after r's handler has begun. The copy has
// a route only if the route has been looked up.
func (r *Request) detached() Request {
	return Request{
		IP: r.IP, User: r.User, Plan: r.Plan, Event: r.Event, Connection: r.Connection, Size: r.Size,
		route: r.route, routeState: r.routeState,
	}
}
