// Package echobase is what the adapters for Echo v4 and v5 have in common. It
// imports neither, so a program links only the one that it uses.
package echobase

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/httpreq"
)

// A Context is Echo's, in either version.
type Context interface {
	Path() string
	Get(name string) any
}

// allowKey is echo.ContextKeyHeaderAllow.
const allowKey = "echo_header_allow"

// IsPre reports whether c has not been through the router yet.
func IsPre(c Context) bool { return c.Path() == "" }

// Foresee returns the context that r will likely have after the router, for Pre
// middleware. Later Pre middleware may add or remove a final slash, or override the
// method, so it tries those too. find routes a request, which it may change.
func Foresee[C Context](r *http.Request, find func(*http.Request) C) C {
	methods := []string{r.Method}
	if r.Method == http.MethodPost {
		methods = append(methods, httpreq.PostOverrides...)
	}
	other := *r.URL
	if other.RawPath == "" {
		other.Path = toggleSlash(other.Path)
	} else {
		other.RawPath = toggleSlash(other.RawPath)
		other.Path, _ = url.PathUnescape(other.RawPath) // net/http has parsed it
	}
	try := *r
	for _, try.Method = range methods {
		for _, try.URL = range []*url.URL{r.URL, &other} {
			// A route of its own wins over a wildcard, and over a last parameter that takes in the
			// slash. For a wrong method the router gives the route, and lists the right ones.
			c, slashed := find(&try), strings.HasSuffix(cmp.Or(try.URL.RawPath, try.URL.Path), "/")
			if route := c.Path(); route != "" && !strings.HasSuffix(route, "*") && strings.HasSuffix(route, "/") == slashed && c.Get(allowKey) == nil {
				return c
			}
		}
	}
	try.Method, try.URL = r.Method, r.URL
	return find(&try)
}

func toggleSlash(path string) string {
	if bare, slashed := strings.CutSuffix(path, "/"); slashed {
		return bare
	}
	return path + "/"
}

// Unescape decodes a parameter that Echo has cut from r's escaped path.
func Unescape(r *http.Request, value string) string {
	if plain, err := url.PathUnescape(value); err == nil && r.URL.RawPath != "" {
		return plain
	}
	return value
}
