package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/examples/internal/demotest"
	"github.com/sluice/sluice/internal/stores"
)

func init() { gin.SetMode(gin.TestMode) }

// A client sends its requests to two replicas in turn.
type client struct {
	t              *testing.T
	replicas       []http.Handler
	sent           int
	ip, user, etag string
}

func each(t *testing.T, user string, test func(*testing.T, *client)) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		replicas := []http.Handler{demotest.Start(t, app, open), demotest.Start(t, app, open)}
		test(t, &client{t: t, replicas: replicas, ip: "192.0.2.1", user: user})
	})
}

// send makes a request n times, expects status of each, and returns the last answer.
func (c *client) send(n int, request string, status int) (w *httptest.ResponseRecorder) {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	for i := range n {
		r := httptest.NewRequest(method, path, nil)
		r.RemoteAddr = c.ip + ":1234"
		r.Header = http.Header{"X-User": {c.user}, "If-None-Match": {c.etag}}
		w = httptest.NewRecorder()
		c.sent++
		if c.replicas[c.sent%2].ServeHTTP(w, r); w.Code != status {
			c.t.Fatalf("%s, %d of %d: status %d, want %d: %s", request, i+1, n, w.Code, status, w.Body)
		}
	}
	return w
}

func (c *client) refusedBy(rule, request string) {
	c.t.Helper()
	if body := c.send(1, request, 429).Body.String(); !strings.Contains(body, `"rule":"`+rule+`"`) {
		c.t.Errorf("%s: %s, want a refusal by %s", request, body, rule)
	}
}

func (c *client) has(rule string, remaining, limit int64) {
	c.t.Helper()
	var quotas map[string]quota
	if err := json.Unmarshal(c.send(1, "GET /rate_limit", 200).Body.Bytes(), &quotas); err != nil {
		c.t.Fatal(err)
	}
	if q := quotas[rule]; q.Remaining != remaining || q.Limit != limit {
		c.t.Errorf("%s has %d of %d left, want %d of %d", rule, q.Remaining, q.Limit, remaining, limit)
	}
}

func TestAnonymousClientsAreCountedByIP(t *testing.T) {
	each(t, "", func(_ *testing.T, c *client) {
		c.send(60, "GET /issues", 200)
		c.refusedBy("hourly", "GET /issues")
		c.user = "made-up"
		c.refusedBy("hourly", "GET /issues")
		c.ip = "192.0.2.2"
		c.send(1, "GET /issues", 200)
		c.ip = "192.0.2.1"
		time.Sleep(time.Hour - time.Second)
		c.refusedBy("hourly", "GET /issues")
		time.Sleep(time.Second)
		c.send(1, "GET /issues", 200)
	})
}

func TestPlans(t *testing.T) {
	each(t, "ada", func(t *testing.T, c *client) {
		for i := range 10 {
			c.ip = "192.0.2." + strconv.Itoa(i+1)
			c.send(500, "GET /issues", 200)
			time.Sleep(time.Minute)
		}
		c.refusedBy("hourly", "GET /issues")
		c.has("hourly", 0, 5_000)

		plans["ada"] = "enterprise"
		t.Cleanup(func() { plans["ada"] = "pro" })
		c.send(1, "GET /issues", 200)
		c.has("hourly", 9_999, 15_000)
		c.user = "grace"
		c.has("hourly", 15_000, 15_000)
	})
}

func TestPointsForEachRoute(t *testing.T) {
	each(t, "ada", func(t *testing.T, c *client) {
		c.send(179, "DELETE /issues/1", 204)
		if left := c.send(1, "GET /issues/2", 200).Header().Get("X-Points-Remaining"); left != "4" {
			t.Errorf("%s points are left, want 4", left)
		}
		c.refusedBy("points", "DELETE /issues/3")
		c.send(4, "GET /issues/4", 200)
		c.refusedBy("points", "GET /issues/5")
		c.send(1, "GET /issues", 200)
		time.Sleep(time.Minute)
		c.send(1, "DELETE /issues/3", 204)
	})
}

func TestCreation(t *testing.T) {
	each(t, "ada", func(_ *testing.T, c *client) {
		c.send(80, "POST /issues", 201)
		c.refusedBy("create-minute", "POST /issues")
		c.has("create-minute", 0, 80)
		c.has("create-hour", 420, 500)
		c.has("hourly", 4_920, 5_000)
		for range 6 {
			time.Sleep(time.Minute)
			c.send(70, "POST /issues", 201)
		}
		c.refusedBy("create-hour", "POST /issues")
		c.send(1, "GET /issues", 200)
	})
}

func TestNotModifiedIsFree(t *testing.T) {
	each(t, "", func(t *testing.T, c *client) {
		c.etag = c.send(1, "GET /issues", 200).Header().Get("ETag")
		c.send(100, "GET /issues", 304)
		c.has("hourly", 59, 60)
		c.etag = ""
		if left := c.send(1, "GET /issues", 200).Header().Get("X-Points-Remaining"); left != "898" {
			t.Errorf("%s points are left, want 898", left)
		}
	})
}

func TestRateLimitPageSpendsNothing(t *testing.T) {
	each(t, "", func(_ *testing.T, c *client) {
		c.send(100, "GET /rate_limit", 200)
		c.has("hourly", 60, 60)
		time.Sleep(time.Second / 4)
		reset := c.send(60, "GET /issues", 200).Header().Get("X-RateLimit-Reset")
		c.has("hourly", 0, 60)
		if page := c.send(1, "GET /rate_limit", 200).Body.String(); !strings.Contains(page, `"remaining":0,"reset":`+reset+"}") {
			c.t.Errorf("the page has %s, but the header has the reset at %s", page, reset)
		}
	})
}
