package admin

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

// signIn asks for the page from a peer, with pairs of a header's name and value.
func (r replica) signIn(peer, password string, headers ...string) *httptest.ResponseRecorder {
	req, w := httptest.NewRequest(http.MethodGet, "/admin/", nil), httptest.NewRecorder()
	req.RemoteAddr = peer
	if password != "" {
		req.SetBasicAuth("kim", password)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	r.ServeHTTP(w, req)
	return w
}

// exhaust uses up a client's attempts.
func (r replica) exhaust(peer string, headers ...string) {
	r.t.Helper()
	for range maxFailures {
		equal(r.t, "a wrong password", r.signIn(peer, "guess", headers...).Code, http.StatusUnauthorized)
	}
}

const stranger, operatorPeer = "203.0.113.9:1", "198.51.100.1:1"

func TestFailedSignInsAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{})
		for range 3 * maxFailures {
			equal(t, "no password", r.signIn(stranger, "").Code, http.StatusUnauthorized)
			equal(t, "the right password", r.signIn(stranger, "secret").Code, http.StatusOK)
		}
		r.exhaust(stranger)
		time.Sleep(5 * time.Minute)
		wrong, right := r.signIn(stranger, "guess"), r.signIn(stranger, "secret")
		equal(t, "status", wrong.Code, http.StatusTooManyRequests)
		equal(t, "Retry-After", wrong.Header().Get("Retry-After"), "600")
		equal(t, "the answer to the right password", fmt.Sprint(right.Code, right.Header(), right.Body), fmt.Sprint(wrong.Code, wrong.Header(), wrong.Body))
		equal(t, "log lines", strings.Count(r.log.String(), `sign-ins to the admin page have failed" ip=203.0.113.9`), 1)
		equal(t, "another address", r.signIn(operatorPeer, "secret").Code, http.StatusOK)
		time.Sleep(10 * time.Minute)
		equal(t, "after the wait", r.signIn(stranger, "secret").Code, http.StatusOK)
	})
}

func TestSuccessDoesNotForgiveFailures(t *testing.T) {
	r := start(t, core.Config{})
	for range maxFailures {
		equal(t, "the right password", r.signIn(stranger, "secret").Code, http.StatusOK)
		r.signIn(stranger, "guess")
	}
	equal(t, "one more guess", r.signIn(stranger, "guess").Code, http.StatusTooManyRequests)
}

func TestParallelSignIns(t *testing.T) {
	r := start(t, core.Config{})
	var checked, admitted atomic.Int64
	var all sync.WaitGroup
	for range 100 {
		all.Go(func() {
			if r.signIn(stranger, "guess").Code == http.StatusUnauthorized {
				checked.Add(1)
			}
		})
		all.Go(func() {
			if r.signIn(operatorPeer, "secret").Code == http.StatusOK {
				admitted.Add(1)
			}
		})
	}
	all.Wait()
	equal(t, "guesses checked", checked.Load(), maxFailures)
	equal(t, "the operator's requests", admitted.Load(), 100)
}

func TestSignInsAreCountedByTheLimitersAddress(t *testing.T) {
	const proxy, forwarded = "10.0.0.1:1", "X-Forwarded-For"
	r := start(t, core.Config{TrustedProxies: []string{"10.0.0.0/8"}})
	r.exhaust(proxy, forwarded, "203.0.113.9")
	r.exhaust("[2001:db8::1]:1")
	r.exhaust("@")
	for _, c := range []struct {
		peer, client string
		want         int
	}{
		{proxy, "198.51.100.1", http.StatusOK},
		{proxy, "198.51.100.1, 203.0.113.9", http.StatusTooManyRequests},
		{stranger, "198.51.100.1", http.StatusTooManyRequests},
		{"[2001:db8::2]:1", "", http.StatusTooManyRequests},
		{"[2001:db8:1::1]:1", "", http.StatusOK},
		{"@", "", http.StatusTooManyRequests},
	} {
		equal(t, fmt.Sprint(c), r.signIn(c.peer, "secret", forwarded, c.client).Code, c.want)
	}
}

func TestStrangerCannotLockOutAKnownBrowser(t *testing.T) {
	a, b := start(t, core.Config{}), start(t, core.Config{})
	cookie, _, _ := strings.Cut(a.signIn(stranger, "secret").Header().Get("Set-Cookie"), ";")
	for _, r := range []replica{a, b} {
		equal(t, "a second cookie", r.signIn(stranger, "secret", "Cookie", cookie).Header().Get("Set-Cookie"), "")
		r.exhaust(stranger, "Cookie", deviceCookie+"=made-up")
		equal(t, "another made-up cookie", r.signIn(stranger, "secret", "Cookie", deviceCookie+"=other").Code, http.StatusTooManyRequests)
		equal(t, "the known browser", r.signIn(stranger, "secret", "Cookie", cookie).Code, http.StatusOK)
	}
	a.exhaust(operatorPeer, "Cookie", cookie)
	equal(t, "guesses with the cookie", a.signIn("192.0.2.50:1", "guess", "Cookie", cookie).Code, http.StatusTooManyRequests)
}

func TestTwoOperatorsDoNotLockEachOtherOut(t *testing.T) {
	r, kim, lee := start(t, core.Config{}), BasicAuth("kim", "secret"), BasicAuth("lee", "other")
	r.config.Authorize = func(req *http.Request, reply http.Header) (string, bool) {
		if name, ok := lee(req, reply); ok {
			return name, true
		}
		return kim(req, reply)
	}
	as := func(user, password string) int {
		return r.signIn(operatorPeer, "", "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password))).Code
	}
	for range 3 * maxFailures {
		equal(t, "kim", as("kim", "secret"), http.StatusOK)
	}
	equal(t, "lee", as("lee", "other"), http.StatusOK)
	equal(t, "kim, mistyping", as("kim", "secert"), http.StatusUnauthorized)
	equal(t, "the log", r.log.String(), "")
	for i := range maxFailures {
		as(fmt.Sprint("user", i), "guess")
	}
	equal(t, "guesses under changing names", as("root", "guess"), http.StatusTooManyRequests)
}

func TestKnownBrowsersAreBounded(t *testing.T) {
	s := newSignIns()
	for i := range maxDevices + 50 {
		s.count(t.Context(), ada, fmt.Sprint(i), attempt{right: true})
	}
	equal(t, "devices", len(s.devices), maxDevices)
}

func TestDeniedOperatorStillSignsIn(t *testing.T) {
	r := start(t, core.Config{Deny: []string{"0.0.0.0/0"}})
	equal(t, "status", r.signIn(operatorPeer, "secret").Code, http.StatusOK)
}

func TestBasicAuthWithoutAHandler(t *testing.T) {
	authorize := BasicAuth("kim", "secret")
	try := func(peer, password string) bool {
		req := httptest.NewRequest(http.MethodGet, "/", nil)
		req.RemoteAddr = peer
		req.SetBasicAuth("kim", password)
		_, ok := authorize(req, http.Header{})
		return ok
	}
	for range maxFailures {
		try(stranger, "guess")
	}
	equal(t, "the stranger", try(stranger, "secret"), false)
	equal(t, "the operator", try(operatorPeer, "secret"), true)
}
