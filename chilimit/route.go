package chilimit

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/internal/httpreq"
)

// A match is a request's route, and one of its parameters.
type match struct {
	pattern, param string
	known          bool
	unsure         bool // the parameter depends on whether the path is cleaned or decoded
	depth          int  // how many routers the pattern leads through
	hidden         bool // the request is in a subrouter that its root cannot look into
}

// find returns the route that r will take, though the router may not have
// reached it yet.
func (a *adapter) find(r *http.Request, param string) match {
	live := chi.RouteContext(r.Context())
	if mux, ok := a.next.(*http.ServeMux); ok {
		_, pattern := mux.Handler(r)
		return matchMux(pattern, r, param)
	}
	router, wrapsRouter := a.next.(chi.Routes)
	switch {
	case live != nil && live.Routes != nil:
		router = live.Routes
	case !wrapsRouter && r.Pattern != "":
		return matchMux(r.Pattern, r, param)
	case !wrapsRouter:
		return match{}
	default:
		live = chi.NewRouteContext()
	}

	method, target := cmp.Or(live.RouteMethod, r.Method), cmp.Or(r.URL.RawPath, r.URL.Path, "/")
	found := match{known: true}
	if len(live.RoutePatterns) == 0 {
		if live.RoutePath != "" && !usesURLFormat(router) { // lookAhead cuts the format itself, once
			target = live.RoutePath
		}
	} else {
		found.pattern, found.param = live.RoutePattern(), live.URLParam(param)
	}
	switch sub, wrapsSub := a.next.(chi.Routes); {
	case found.pattern != "" && !isWildcard(found.pattern): // routing is over
	case wrapsSub && found.pattern != "":
		ahead := lookAhead(sub, method, cmp.Or(live.RoutePath, target), param)
		if ahead.pattern != "" {
			found.pattern = strings.TrimSuffix(found.pattern, "/*") + ahead.pattern
			found.param, found.unsure = cmp.Or(ahead.param, found.param), ahead.unsure
		}
	default:
		ahead := lookAheadEitherWay(router, r, method, target, param)
		hidden := isHidden(live, ahead)
		if len(ahead.pattern) >= len(found.pattern)-len("/*") && ahead.pattern != "" {
			ahead.param = cmp.Or(ahead.param, found.param)
			found = ahead
		}
		found.hidden = hidden
	}
	if plain, err := url.PathUnescape(found.param); err == nil && r.URL.RawPath != "" {
		found.param = plain // Chi has routed on the escaped path
	}
	return found
}

func isWildcard(pattern string) bool { return strings.HasSuffix(pattern, "*") }

// isHidden reports whether a request has passed a wildcard into a router that the root's
// look ahead has not reached, because it is mounted behind another handler.
func isHidden(live *chi.Context, ahead match) bool {
	depth := len(live.RoutePatterns)
	if depth == 0 {
		return false
	}
	// Mount empties the wildcard's value, and puts the rest of the path in RoutePath.
	mounted := live.URLParam("*") == "" && live.RoutePath != "" && live.RoutePath+"*" != live.RoutePatterns[depth-1]
	if mounted {
		return isWildcard(ahead.pattern) && ahead.depth <= depth
	}
	return ahead.pattern == "" // the handler between has stripped a prefix
}

// lookAheadEitherWay is lookAhead for a path with escapes. Chi routes it as it was sent,
// but StripSlashes and URLFormat have it routed decoded if they change it.
func lookAheadEitherWay(router chi.Routes, r *http.Request, method, target, param string) match {
	sent, decoded := lookAhead(router, method, target, param), r.URL.Path
	if target != r.URL.RawPath || !strings.HasSuffix(decoded, "/") && (!strings.Contains(decoded, ".") || !usesURLFormat(router)) {
		return sent
	}
	other := lookAhead(router, method, decoded, param)
	if plain, _ := url.PathUnescape(sent.param); sent.param != "" && other.param != "" {
		sent.unsure = sent.unsure || other.unsure || plain != other.param
	} else if sent.pattern == "" || other.param != "" || isWildcard(sent.pattern) && sent.param == "" && other.pattern != "" {
		return other
	}
	return sent
}

// overrides are the methods that later middleware may put in place of one.
var overrides = map[string][]string{
	http.MethodHead: {http.MethodGet},
	http.MethodPost: httpreq.PostOverrides,
}

// lookAhead routes a path as it may be after CleanPath, StripSlashes, URLFormat
// and a change of method, which can run after the limiter. A route of its own wins
// over a wildcard, so that no spelling of it gets the wildcard's counter.
func lookAhead(router chi.Routes, method, target, param string) match {
	cleaned := path.Clean(target)
	paths := slices.Compact([]string{cleaned, target})
	if strings.Contains(target, ".") {
		cleanedFirst, cutFirst := path.Clean(withoutFormat(cleaned)), path.Clean(withoutFormat(target))
		if usesURLFormat(router) {
			paths = []string{cleanedFirst, cutFirst, withoutFormat(target)}
		} else {
			paths = append(paths, cleanedFirst, cutFirst) // a subrouter may have it
		}
	}
	best := match{known: true}
	for _, candidate := range paths {
		found := route(router, method, candidate, param)
		for i := 0; found.pattern == "" && i < len(overrides[method]); i++ {
			found = route(router, overrides[method][i], candidate, param)
		}
		if found.pattern != "" && (best.pattern == "" || !isWildcard(found.pattern)) {
			if best = found; !isWildcard(best.pattern) {
				break
			}
		}
	}
	if param != "" && cleaned != strings.TrimSuffix(target, "/") {
		asSent := route(router, method, target, param).param
		best.unsure = asSent != "" && asSent != best.param
	}
	return best
}

func withoutFormat(p string) string { return strings.TrimSuffix(p, path.Ext(p)) }

// usesURLFormat reports whether "/users/42.json" is user 42, which no path can
// tell. It goes by name, as importing Chi's middleware would register pprof's handlers.
func usesURLFormat(router chi.Routes) bool {
	return slices.ContainsFunc(router.Middlewares(), func(m func(http.Handler) http.Handler) bool {
		return runtime.FuncForPC(reflect.ValueOf(m).Pointer()).Name() == "github.com/go-chi/chi/v5/middleware.URLFormat"
	})
}

// scratch holds contexts for Find, which would corrupt the live one.
var scratch = sync.Pool{New: func() any { return chi.NewRouteContext() }}

func route(router chi.Routes, method, path, param string) match {
	ctx := scratch.Get().(*chi.Context)
	defer scratch.Put(ctx)
	ctx.Reset()
	if router.Find(ctx, method, path) == "" {
		return match{known: true}
	}
	return match{pattern: ctx.RoutePattern(), param: ctx.URLParam(param), known: true, depth: len(ctx.RoutePatterns)}
}

// matchMux reads a ServeMux pattern, "[METHOD ][HOST]/PATH", for r. The mux sets
// PathValue only when it serves.
func matchMux(pattern string, r *http.Request, param string) match {
	start := strings.IndexByte(pattern, '/')
	if start < 0 {
		return match{known: true}
	}
	if pattern = pattern[start:]; strings.HasSuffix(pattern, "/") {
		pattern += "*"
	}
	found := match{pattern: strings.TrimSuffix(pattern, "{$}"), known: true}
	if param == "" {
		return found
	}
	rest := r.URL.EscapedPath()
	for segment := range strings.SplitSeq(pattern, "/") {
		value, after, _ := strings.Cut(rest, "/")
		if segment == "{"+param+"...}" {
			value = rest
		} else if rest = after; segment != "{"+param+"}" {
			continue
		}
		found.param, _ = url.PathUnescape(value)
		break
	}
	found.param = cmp.Or(r.PathValue(param), found.param)
	return found
}
