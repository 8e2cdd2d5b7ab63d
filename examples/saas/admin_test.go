package main

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// A query is the body of an action on the admin page.
type query map[string]json.RawMessage

var typedAcme = query{"rule": []byte(`"monthly"`), "key": []byte(`{"org": "acme"}`)}

// with returns q with one more field, given as JSON.
func (q query) with(field, value string) query {
	q = maps.Clone(q)
	q[field] = []byte(value)
	return q
}

// admin calls a replica's admin API, with a GET if q is nil, and expects status.
func (c *client) admin(replica http.Handler, endpoint string, q query, status int) string {
	c.t.Helper()
	r := httptest.NewRequest(http.MethodGet, "/admin/api/"+endpoint, nil)
	if q != nil {
		body, err := json.Marshal(q)
		c.must(err)
		r = httptest.NewRequest(http.MethodPost, r.URL.Path, strings.NewReader(string(body)))
	}
	r.SetBasicAuth("admin", c.password)
	w := httptest.NewRecorder()
	if replica.ServeHTTP(w, r); w.Code != status {
		c.t.Fatalf("%s: status %d, want %d: %s", endpoint, w.Code, status, w.Body)
	}
	time.Sleep(2 * time.Second) // for the other replicas to follow
	return w.Body.String()
}

// listed returns the queries of a replica's most refused, or of its overrides.
func (c *client) listed(replica http.Handler, endpoint string) (queries []query) {
	c.t.Helper()
	var lists struct {
		Refused   []struct{ Query query } `json:"most_refused"`
		Overrides []struct{ Query query }
	}
	c.must(json.Unmarshal([]byte(c.admin(replica, endpoint, nil, 200)), &lists))
	for _, entry := range append(lists.Refused, lists.Overrides...) {
		queries = append(queries, entry.Query)
	}
	return queries
}

func (c *client) says(answer, want string) {
	c.t.Helper()
	if !strings.Contains(answer, want) {
		c.t.Errorf("no %s in %s", want, answer)
	}
}

// spendMonth has acme refused by both replicas, and returns its entry in the first one's most refused.
func (c *client) spendMonth() query {
	c.t.Helper()
	c.send(2, "POST /exports?rows=5000", 200)
	c.refusedBy("monthly", "GET /issues")
	c.refusedBy("monthly", "GET /issues")
	return c.listed(c.replicas[0], "state")[0]
}

func TestResetAndBanFromTheMostRefused(t *testing.T) {
	each(t, "acme", func(_ *testing.T, c *client) {
		entry, page := c.spendMonth(), c.replicas[0]
		c.says(string(entry["key"]), `"org":"acme"`)
		c.says(string(entry["rule_limit"]), "10000 per month in Europe/Berlin (calendar, start day 17)")
		c.says(c.admin(page, "lookup", entry, 200), `"used":10000,"capacity":10000`)

		c.admin(page, "reset", entry, 200)
		c.send(2, "GET /issues", 200)
		c.has("monthly", 9_998, 10_000)

		time.Sleep(10 * time.Minute) // the card stays open after the tenant has left the list
		c.admin(page, "ban", entry.with("duration", `"1h"`), 200)
		c.says(c.send(2, "GET /issues", 429).Body.String(), "banned")
	})
}

func TestUnbanFromTheList(t *testing.T) {
	for _, where := range []string{"the same replica", "another replica", "a restarted replica"} {
		t.Run(where, func(t *testing.T) {
			each(t, "acme", func(t *testing.T, c *client) {
				c.admin(c.replicas[0], "ban", typedAcme.with("duration", `"1h"`), 200)
				c.send(2, "GET /issues", 429)
				page := c.replicas[0]
				switch where {
				case "another replica":
					page = c.replicas[1]
				case "a restarted replica":
					page = c.start()
				}
				c.admin(page, "unban", c.listed(page, "overrides")[0], 200)
				c.send(2, "GET /issues", 200)
				if left := c.listed(page, "overrides"); len(left) > 0 {
					t.Errorf("still listed: %s", left)
				}
			})
		})
	}
}

func TestANumberAloneKeepsTheMonthsCount(t *testing.T) {
	each(t, "acme", func(_ *testing.T, c *client) {
		page := c.replicas[0]
		c.send(2, "POST /exports?rows=4001", 200)
		another := typedAcme.with("limit", `"20000 per month (calendar)"`)
		c.says(c.admin(page, "limit", another, 428), "org=acme has used 8002 of 10000 per month in Europe/Berlin")
		c.send(1, "GET /issues", 200)
		c.has("monthly", 1_997, 10_000)

		c.says(c.admin(page, "limit", typedAcme.with("limit", `"20000"`), 200), "20000 per month in Europe/Berlin (calendar, start day 17)")
		c.send(1, "GET /issues", 200)
		c.has("monthly", 11_996, 20_000)

		c.admin(page, "limit", another.with("confirm", "true"), 200)
		c.send(1, "GET /issues", 200)
		c.has("monthly", 19_999, 20_000)
	})
}

func TestRaisingALimitFromTheMostRefused(t *testing.T) {
	each(t, "acme", func(_ *testing.T, c *client) {
		c.admin(c.replicas[0], "limit", c.spendMonth().with("limit", `"10002"`), 200)
		c.send(2, "GET /issues", 200)
		c.refusedBy("monthly", "GET /issues")
	})
}
