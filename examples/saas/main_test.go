package main

import (
	"database/sql"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/stores"
)

func init() { gin.SetMode(gin.TestMode) }

// A client sends its requests to two replicas in turn.
type client struct {
	t                       *testing.T
	replicas                []http.Handler
	start                   func() http.Handler // starts another replica
	sent                    int
	db                      *sql.DB
	ip, org, etag, password string
}

func each(t *testing.T, org string, test func(*testing.T, *client)) {
	stores.Each(t, func(t *testing.T, counters stores.Opener) {
		c, path := &client{t: t, ip: "192.0.2.1", org: org, password: "secret"}, filepath.Join(t.TempDir(), "a b?.db")
		c.start = func() http.Handler {
			s, err := open(path)
			c.must(err)
			t.Cleanup(func() { c.must(s.close()) })
			handler, err := s.handler(counters(), c.password)
			c.must(err)
			c.db = s.db
			return handler
		}
		c.replicas = []http.Handler{c.start(), c.start()}
		test(t, c)
	})
}

func (c *client) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) exec(statement string) {
	c.t.Helper()
	_, err := c.db.Exec(statement)
	c.must(err)
}

// billed expects the tenant's statement, once the replicas have written to it.
func (c *client) billed(want string) {
	c.t.Helper()
	time.Sleep(2 * flushDelay)
	if got := c.send(1, "GET /usage", 200).Body.String(); got != want {
		c.t.Errorf("got  %s\nwant %s", got, want)
	}
}

// send makes a request n times, expects status of each, and returns the last answer.
func (c *client) send(n int, request string, status int) (w *httptest.ResponseRecorder) {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	for i := range n {
		r := httptest.NewRequest(method, path, nil)
		r.RemoteAddr = c.ip + ":1234"
		r.Header = http.Header{"X-Org": {c.org}, "If-None-Match": {c.etag}}
		r.SetBasicAuth("admin", c.password)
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
		c.org = "made-up"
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
	each(t, "acme", func(_ *testing.T, c *client) {
		for i := range 10 {
			c.ip = "192.0.2." + strconv.Itoa(i+1)
			c.send(500, "GET /issues", 200)
			time.Sleep(time.Minute)
		}
		c.refusedBy("hourly", "GET /issues")
		c.has("hourly", 0, 5_000)

		c.exec(`UPDATE tenants SET plan = 'enterprise' WHERE org = 'acme'`)
		c.refusedBy("hourly", "GET /issues")
		time.Sleep(cacheLife)
		c.send(1, "GET /issues", 200)
		c.has("hourly", 9_999, 15_000)
		c.org = "globex"
		c.has("hourly", 15_000, 15_000)
	})
}

func TestPointsForEachRoute(t *testing.T) {
	each(t, "acme", func(t *testing.T, c *client) {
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
	each(t, "acme", func(_ *testing.T, c *client) {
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

func TestUsageIsBilledAndWarnedOf(t *testing.T) {
	each(t, "acme", func(_ *testing.T, c *client) {
		c.etag = c.send(3, "GET /issues", 200).Header().Get("ETag")
		c.send(5, "GET /issues", 304)
		c.send(2, "POST /exports?rows=many", 400)
		c.send(1, "GET /nowhere", 404)
		c.send(2, "POST /exports?rows=3998", 200)
		c.has("monthly", 2_001, 10_000)
		c.billed(`{"days":{"2060-01-01":7999},"notices":[]}`)

		time.Sleep(23 * time.Hour) // it is tomorrow in Berlin
		c.send(3, "POST /exports?rows=667", 200)
		c.refusedBy("monthly", "GET /issues/1")
		notices := `"notices":["You have used 80% of this month's 10000 units.","You have used 100% of this month's 10000 units."]}`
		c.billed(`{"days":{"2060-01-01":7999,"2060-01-02":2001},` + notices)

		time.Sleep(time.Until(time.Date(2060, time.January, 16, 22, 59, 59, 0, time.UTC)))
		c.refusedBy("monthly", "GET /issues/1")
		time.Sleep(time.Second)
		c.send(1, "GET /issues/1", 200)
		c.billed(`{"days":{"2060-01-01":7999,"2060-01-02":2001,"2060-01-17":1},` + notices)

		c.org = "globex"
		c.billed(`{"days":{},"notices":[]}`)
		c.org = ""
		c.send(1, "POST /exports?rows=1", 403)
	})
}

func TestAFailingDatabaseLosesNothing(t *testing.T) {
	each(t, "acme", func(_ *testing.T, c *client) {
		c.send(2, "GET /issues", 200)
		c.exec(`ALTER TABLE usage RENAME TO away; UPDATE tenants SET monthly = 'plenty'`)
		time.Sleep(cacheLife + flushDelay/2)
		c.send(2, "GET /issues", 200)
		c.has("monthly", 9_996, 10_000)
		c.exec(`ALTER TABLE away RENAME TO usage`)
		c.billed(`{"days":{"2060-01-01":4},"notices":[]}`)
	})
}

func TestStaffRaiseAQuota(t *testing.T) {
	each(t, "acme", func(t *testing.T, c *client) {
		c.send(2, "POST /exports?rows=5000", 200)
		c.refusedBy("monthly", "GET /issues")
		c.send(1, "PUT /support/boosts/acme?units=20000&for=1h", 204)
		time.Sleep(time.Second)
		c.send(2, "GET /issues", 200)
		c.has("monthly", 9_998, 20_000)
		const listed = `"client":"org=acme","limit":"20000 per month in Europe/Berlin (calendar, start day 17)"`
		if list := c.send(1, "GET /support/overrides", 200).Body.String(); !strings.Contains(list, listed) || !strings.Contains(list, `"by":"admin"`) {
			t.Errorf("the overrides are %s", list)
		}
		time.Sleep(time.Hour)
		c.refusedBy("monthly", "GET /issues")

		c.send(1, "PUT /support/boosts/acme?units=20000&for=1h", 204)
		c.send(1, "DELETE /support/boosts/acme", 204)
		time.Sleep(time.Second)
		c.send(2, "GET /issues", 429)
		c.send(1, "PUT /support/boosts/acme?units=-1&for=1h", 400)
		c.send(1, "PUT /support/boosts/acme?units=1", 400)
		c.send(1, "PUT /support/boosts/nobody?units=1&for=1h", 404)
	})
}

func TestStaffKeepANetworkOut(t *testing.T) {
	each(t, "acme", func(_ *testing.T, c *client) {
		c.send(1, "PUT /support/denials?client=192.0.2.0/24&for=1h", 204)
		time.Sleep(time.Second)
		c.send(2, "GET /issues", 403)
		c.send(1, "GET /admin/", 200)
		c.send(1, "DELETE /support/denials?client=192.0.2.0/24", 204)
		time.Sleep(time.Second)
		c.send(2, "GET /issues", 200)
		c.send(1, "PUT /support/denials?client=everyone&for=1h", 400)
		c.password = "guess"
		c.send(1, "PUT /support/denials?client=192.0.2.0/24&for=1h", 401)
		c.send(1, "GET /admin/", 401)
	})
}
