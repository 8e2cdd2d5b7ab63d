package pattern

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Pattern {
	t.Helper()
	p, err := Parse(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return p
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, request, route string
		includes, exempts       bool
	}{
		{"post /login", "POST /login", "", true, true},
		{"POST /login", "GET /login", "", false, false},
		{"GET /report", "HEAD /report", "", true, true},
		{"HEAD /report", "GET /report", "", false, false},
		{"/", "GET /", "", true, true},
		{"/", "GET /a", "", false, false},
		{"/*", "GET /", "", true, true},
		{"/login", "GET /logins", "", false, false},
		{"/login", "GET //login", "", true, false},
		{"/login", "GET /a/../login", "/a/*", true, false},
		{"/login", "GET /%6cogin", "/{page}", true, false},
		{"/login", "GET /login/", "/*", true, false},
		{"/login", "GET /login.json", "/login", true, false},
		{"/docs/", "GET /docs/", "", true, true},
		{"/api/*", "GET /api", "", true, true},
		{"/api/*", "GET /api/a/b/", "", true, true},
		{"/api/*", "GET /apis", "", false, false},
		{"/api/*rest", "GET /api/../admin", "", true, false},
		{"/api/{rest...}", "GET /api/a%2Cb", "", true, true},
		{"/static*", "GET /static2/a", "", true, true},
		{"/users/{id}", "GET /users/1", "", true, true},
		{"/users/:id", "GET /users/", "", false, false},
		{"/users/:id", "GET /users/..", "", true, false},
		{"/users/:id", "GET /%75sers/a%2Fb", "", true, false},
		{"/users/{id}", "GET /users/1/2", "/users/:id", true, false},
		{"/users/{id}", "GET /users/1/2", "/users/*", false, false},
		{"/users/me", "GET /users/1", "/users/{id}", false, false},
		{"/n/{id:[0-9]{2}}", "GET /n/12", "", true, true},
		{"/n/{id:[0-9]+}", "GET /n/admin", "/n/{name}", false, false},
		{"/f/{name}.json", "GET /f/a.json", "", true, true},
		{"/f/{name}.json", "GET /f/axjson", "", false, false},
		{`/v1/x\:batch`, "GET /v1/x:batch", "", true, true},
	} {
		method, target, _ := strings.Cut(c.request, " ")
		set, r, route := List{mustParse(t, c.pattern)}, httptest.NewRequest(method, target, nil), func() string { return c.route }
		in := NewIndex([]Scope{{Routes: set}, {Except: set}}).Find(nil, r, "", route)
		if includes, exempts := slices.Contains(in, 0), !slices.Contains(in, 1); includes != c.includes || exempts != c.exempts {
			t.Errorf("%+v: includes %v, exempts %v", c, includes, exempts)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":            `starts with "/"`,
		"login":       `starts with "/"`,
		"GET,POST /a": "one method",
		"/a/*/b":      "wildcard",
		"/a/*.png":    "wildcard",
		"/a/{id":      "brace",
		"/a?b=1":      "query",
		"/a/{id:(}":   "regexp",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestCover(t *testing.T) {
	for _, c := range []struct {
		pattern, method, route string
		want                   Extent
	}{
		{"/users/{id}", "GET", "/users/:name", All},
		{"GET /users/{id}", "HEAD", "/users/:name", All},
		{"GET /users/{id}", "", "/users/:name", Some},
		{"POST /users/{id}", "GET", "/users/:name", None},
		{"/users/me", "GET", "/users/:name", Some},
		{"/users/me", "GET", "/users/{id:[0-9]+}", None},
		{"/users", "GET", "/users/", All},
		{"/users", "GET", "/users/:id", None},
		{"/api/*", "GET", "/api", All},
		{"/api/*", "GET", "/api/a/*", All},
		{"/api/*", "GET", "/api/*path", All},
		{"/api/a", "GET", "/api/*path", Some},
		{"/api", "GET", "/api/*path", Some},
		{"/api/*", "GET", "/health", None},
		{"/a/b", "GET", "/a/*/c", Some},
	} {
		if got := mustParse(t, c.pattern).Cover(ParseRoute(c.method, c.route)); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
