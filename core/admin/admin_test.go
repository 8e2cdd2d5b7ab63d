package admin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
)

func TestNewNeedsAnAuthoriser(t *testing.T) {
	limiter := start(t, core.Config{}).limiter
	for _, c := range []struct {
		limiter *core.Limiter
		config  Config
		want    string
	}{
		{limiter, Config{}, "Config.Authorize is nil"},
		{limiter, Config{Authorize: BasicAuth("kim", "")}, "a password that is not empty"},
		{limiter, Config{Authorize: BasicAuth("kim", "x"), TrustedOrigins: []string{"ops.example"}}, "Config.TrustedOrigins"},
		{nil, Config{Authorize: BasicAuth("kim", "x")}, "the limiter is nil"},
	} {
		h, err := New(c.limiter, c.config)
		equal(t, "handler", h, nil)
		contains(t, fmt.Sprint(err), c.want)
	}
}

func TestEveryPathIsAuthorised(t *testing.T) {
	r := start(t, core.Config{}, perUser)
	r.send(ada, 3)
	for i, path := range []string{"/", "/api/state", "/api/lookup", "/api/reset", "/api/ban", "/api/unban", "/api/limit", "/api/clear", "/api/deny", "/api/undeny", "/api/overrides", "/api/changes", "/api/other"} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			for _, login := range [][2]string{{}, {"kim", ""}, {"kim", "wrong"}, {"other", "secret"}} {
				req, w := httptest.NewRequest(method, path, strings.NewReader(adaQuery)), httptest.NewRecorder()
				req.RemoteAddr = fmt.Sprintf("198.51.100.%d:1", i) // One address would run out of attempts.
				if login[0] != "" {
					req.SetBasicAuth(login[0], login[1])
				}
				r.ServeHTTP(w, req)
				equal(t, fmt.Sprint(method, path, login), w.Code, http.StatusUnauthorized)
				contains(t, w.Header().Get("WWW-Authenticate"), "Basic")
			}
		}
	}
	r.config.Authorize = func(*http.Request, http.Header) (string, bool) { return "kim", false }
	equal(t, "status with no challenge", r.call(http.MethodPost, "/api/reset", adaQuery).Code, http.StatusForbidden)
	equal(t, "allowed afterwards", r.send(ada, 1), 0)
}

func TestChangesNeedPostFromTheSameOrigin(t *testing.T) {
	r := start(t, core.Config{}, perUser)
	for _, c := range []struct {
		method  string
		headers []string
		status  int
	}{
		{http.MethodGet, nil, 405}, {http.MethodHead, nil, 405}, {http.MethodPut, nil, 405}, {http.MethodOptions, nil, 405},
		{http.MethodPost, []string{"Sec-Fetch-Site", "cross-site"}, 403},
		{http.MethodPost, []string{"Sec-Fetch-Site", "same-site"}, 403},
		{http.MethodPost, []string{"Origin", "http://other.example"}, 403},
		{http.MethodPost, []string{"Origin", "http://ops.example"}, 200},
		{http.MethodPost, []string{"Sec-Fetch-Site", "same-origin"}, 200},
		{http.MethodPost, nil, 200},
	} {
		r.send(ada, 3)
		equal(t, fmt.Sprint(c), r.call(c.method, "/admin/api/reset", adaQuery, c.headers...).Code, c.status)
		equal(t, fmt.Sprint("reset by ", c), r.send(ada, 1) == 1, c.status == 200)
	}
}

func TestPaths(t *testing.T) {
	r := start(t, core.Config{})
	for _, c := range []struct{ method, path, accept, want string }{
		{"GET", "/", "", "200 text/html"},
		{"GET", "/a/b/admin", "", "200 text/html"},
		{"GET", "/api/", "", "200 text/html"},
		{"GET", "/api/limits", "text/html,*/*", "200 text/html"},
		{"GET", "/api/limits/api/state", "", "200 application/json"},
		{"GET", "/admin/api/stat", "", "404 application/problem+json"},
		{"POST", "/admin/api/state", "", "405 application/problem+json"},
		{"POST", "/admin/reset", "", "405 application/problem+json"},
	} {
		w := r.call(c.method, c.path, "", "Accept", c.accept)
		contains(t, fmt.Sprint(c.path, " ", w.Code, " ", w.Header().Get("Content-Type")), c.want)
	}
}

func TestPageIsSelfContained(t *testing.T) {
	w := start(t, core.Config{}).call(http.MethodGet, "/admin/", "")
	body, policy := w.Body.String(), w.Header().Get("Content-Security-Policy")
	inline := regexp.MustCompile(`(?s)<(script|style)[^>]*>(.+?)</(?:script|style)>`).FindAllStringSubmatch(body, -1)
	equal(t, "inline blocks", len(inline), 2)
	for _, block := range inline {
		contains(t, policy, block[1]+"-src "+hashSource(block[2]))
	}
	contains(t, policy, "default-src 'none'")
	contains(t, policy, "frame-ancestors 'none'")
	equal(t, "outside asset, or way to parse markup", regexp.MustCompile(`https?://|\ssrc=|@import|innerHTML|outerHTML|insertAdjacentHTML`).FindString(body), "")
}
