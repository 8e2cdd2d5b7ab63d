package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/redistest"
	"github.com/sluice/sluice/internal/stores"
)

// remembered is how long a replica may repeat a refusal without asking Redis.
const remembered = 100 * time.Millisecond

func TestChangesHoldOnEveryReplica(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := start(t, core.Config{Store: open()}, perUser), start(t, core.Config{Store: open()}, perUser)
		equal(t, "allowed at first", a.send(ada, 5), 3)
		key := b.post("lookup", adaQuery)
		equal(t, "the key", fmt.Sprintln(key.Client, key.Used, *key.Capacity, *key.Remaining, key.RetryAfter), "user=ada 3 3 0 3600\n")
		equal(t, "shared", key.Shared, b.get().Shared != nil)

		equal(t, "used after a reset", b.post("reset", adaQuery).Used, 0)
		time.Sleep(remembered)
		equal(t, "allowed after a reset", a.send(ada, 1), 1)

		key = b.post("ban", `{"rule": "api", "key": {"user": "ada"}, "duration": "15m"}`)
		equal(t, "the ban", time.Until(key.BannedUntil), 15*time.Minute)
		equal(t, "allowed under a ban", a.send(ada, 1), 0)
		equal(t, "others allowed", a.send(&core.Request{User: "bob"}, 1), 1)

		equal(t, "unbanned", b.post("unban", adaQuery).BannedUntil.IsZero(), true)
		time.Sleep(remembered)
		equal(t, "allowed after the ban", a.send(ada, 5), 2)

		equal(t, "lines logged", strings.Count(b.log.String(), "\n"), 3)
		contains(t, b.log.String(), `action=ban rule=api client="user=ada" operator=kim operator_ip=192.0.2.1 duration=15m0s`)
		changes := b.get().Changes
		equal(t, "changes", fmt.Sprint(len(changes), changes[0].Action, len(a.get().Changes)), "3unban0")
	})
}

func TestNamingAKey(t *testing.T) {
	const token = "#f52fbd32b2b3b86f"
	for _, c := range []struct {
		key           core.Key
		parts, client string
	}{
		{core.ByIP(), `"ip": " 2001:DB8::1 "`, "ip=2001:db8::/64"},
		{core.ByIP(), `"ip": "2001:db8::/64"`, "ip=2001:db8::/64"},
		{core.Global(), ``, "everyone"},
		{core.ByEvent(), `"event": "chat"`, "event=chat"},
		{core.ByConnection(), `"connection": "hunter2"`, "connection=" + token},
		{core.ByHeader("x-key"), `"header:x-key": "hunter2"`, "header:X-Key=" + token},
		{core.ByCookie("absent"), `"cookie:absent": "", "ip": "2001:db8::1"`, "ip=2001:db8::/64"},
		{core.Join(core.ByUser(), core.IgnoreCase(core.ByJSON("email"))), `"user": "<script>", "json:email": "HUNTER2"`, "user=<script> json:email=" + token},
	} {
		t.Run(c.key.String(), func(t *testing.T) {
			// User reads the HTTP request, as a service's would.
			r := start(t, core.Config{User: func(r *core.Request) string { return r.HTTP.Header.Get("X-User") }},
				core.Rule{Name: "api", Limit: core.FixedWindow(1, time.Hour), Key: c.key, Events: []string{"chat"}})
			req := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"email": "Hunter2"}`))
			req.Header = http.Header{"X-Key": {"hunter2"}, "X-User": {"<script>"}, "Content-Type": {"application/json"}}
			client := &core.Request{HTTP: req, IP: netip.MustParseAddr("2001:db8::7"), Event: "chat", Connection: "hunter2"}

			r.send(client, 2)
			byDigest, _ := json.Marshal(r.get().Refused[0].Query)
			for _, query := range []string{"\uFEFF" + `{"rule": "api", "key": {` + c.parts + "}}\r\n", string(byDigest)} {
				equal(t, "allowed before "+query, r.send(client, 1), 0)
				equal(t, "client", r.post("reset", query).Client, c.client)
				equal(t, "allowed after "+query, r.send(client, 1), 1)
			}
			shown := strings.ToLower(r.log.String() + r.call(http.MethodGet, "/api/state", "").Body.String())
			equal(t, "the secret is shown", strings.Contains(shown, "hunter2"), false)
		})
	}
}

func TestANetworkMustBeOneClient(t *testing.T) {
	r := start(t, core.Config{IPv6Prefix: 56}, core.Rule{Name: "api", Limit: perUser.Limit})
	for bits, want := range map[int]int{0: 400, 32: 400, 55: 400, 56: 200, 64: 200, 128: 200} {
		w := r.call(http.MethodPost, "/api/ban", fmt.Sprintf(`{"rule": "api", "key": {"ip": "2001:db8::/%d"}, "duration": "1h"}`, bits))
		equal(t, fmt.Sprint("status for /", bits), w.Code, want)
	}
	equal(t, "changes", len(r.get().Changes), 3)
}

func TestOperatorsOwnRequestGivesNoKey(t *testing.T) {
	r := start(t, core.Config{}, core.Rule{Name: "api", Limit: perUser.Limit, Key: core.ByHeader("Authorization")})
	equal(t, "status", r.call(http.MethodPost, "/api/ban", `{"rule": "api", "duration": "1h"}`).Code, http.StatusBadRequest)
}

func TestPlans(t *testing.T) {
	rule := perUser
	rule.Plans = map[string]core.Limit{"pro": core.FixedWindow(5, time.Hour), "staff": core.Unlimited()}
	r := start(t, core.Config{}, rule)
	r.send(&core.Request{User: "ada", Plan: "pro"}, 6)
	listed, _ := json.Marshal(r.get().Refused[0].Query)
	equal(t, "used, from the list", r.post("lookup", string(listed)).Used, 5)
	equal(t, "used, by name", r.post("lookup", `{"rule": "api", "key": {"user": "ada"}, "plan": "pro"}`).Used, 5)
	equal(t, "capacity", r.post("lookup", `{"rule": "api", "key": {"user": "ada"}, "plan": "staff"}`).Capacity, nil)
}

func TestBadQueries(t *testing.T) {
	r := start(t, core.Config{}, perUser,
		core.Rule{Name: "all", Limit: perUser.Limit, Key: core.Global()},
		core.Rule{Name: "free", Limit: core.Unlimited()},
		core.Rule{Name: "rash", Limit: perUser.Limit, LimitFor: func(r *core.Request) core.Limit { return r.Value("limit").(core.Limit) }})
	for _, c := range []struct {
		action, body string
		status       int
		want         string
	}{
		{"reset", ``, 400, "must be JSON"},
		{"reset", adaQuery + "}", 400, "more follows"},
		{"reset", `{"rule": "api", "user": "ada"}`, 400, `unknown field \"user`},
		{"reset", strings.Repeat(" ", 1<<20), 413, "65536 bytes"},
		{"reset", `{"rule": "apj"}`, 404, "apj"},
		{"reset", `{"rule": "api"}`, 400, "counts by user"},
		{"reset", `{"rule": "api", "key": {"ip": "192.0.2.0/24"}}`, 400, "holds many clients"},
		{"reset", `{"rule": "api", "key": {"user": "ada"}, "plan": "gold"}`, 400, "no plan"},
		{"reset", `{"rule": "api", "digest": "abcd"}`, 400, "32 hexadecimal"},
		{"reset", `{"rule": "api", "key": {"user": "ada"}, "duration": "1h"}`, 400, "reset has no duration"},
		{"reset", `{"rule": "rash", "key": {"ip": "192.0.2.9"}}`, 422, "panicked"},
		{"ban", adaQuery, 400, "needs a duration"},
		{"ban", `{"rule": "api", "key": {"user": "ada"}, "duration": "-1h"}`, 400, "from 1ms to ten years"},
		{"ban", `{"rule": "all", "key": {"ip": "192.0.2.9"}, "duration": "1h"}`, 400, "counts by global"},
		{"ban", `{"rule": "free", "key": {"ip": "192.0.2.9"}, "duration": "1h"}`, 400, "deny list"},
	} {
		w := r.call(http.MethodPost, "/api/"+c.action, c.body)
		equal(t, c.want, w.Code, c.status)
		contains(t, w.Body.String(), c.want)
	}
	contains(t, r.log.String(), `change failed" action=ban rule=free client="ip=192.0.2.9" operator=kim`)
	equal(t, "mistakes listed as changes", len(r.get().Changes), 0)
}

func TestShorterBanSaysThatTheLongerStands(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		r := start(t, core.Config{Store: open()}, perUser)
		for _, c := range []struct {
			duration string
			stands   bool
			left     time.Duration
		}{{"1h", false, time.Hour}, {"5m", true, 59 * time.Minute}, {"2h", false, 2 * time.Hour}} {
			key := r.post("ban", `{"rule": "api", "key": {"user": "ada"}, "duration": "`+c.duration+`"}`)
			equal(t, "the answer to "+c.duration, fmt.Sprint(key.LongerBanStands, time.Until(key.BannedUntil)), fmt.Sprint(c.stands, c.left))
			equal(t, "the record has no duration", r.get().Changes[0].Duration == "", c.stands)
			equal(t, "the listed ban", time.Until(r.overrides("").Overrides[0].Until), c.left)
			time.Sleep(time.Minute)
		}
		contains(t, r.log.String(), "operator_ip=192.0.2.1 longer_ban_stands=true\n")
	})
}

func TestOnlyTheLatestChangesAreKept(t *testing.T) {
	r := start(t, core.Config{}, perUser)
	for i := range 25 {
		r.post("reset", fmt.Sprintf(`{"rule": "api", "key": {"user": "u%d"}}`, i))
	}
	changes := r.get().Changes
	equal(t, "changes", fmt.Sprint(len(changes), changes[0].Client), "10user=u24")
}

func TestFailingStore(t *testing.T) {
	server := redistest.Start(t)
	shared := redisstore.New(server.Client(t), redisstore.Config{Timeout: 5 * time.Second})
	defer shared.Close()
	r := start(t, core.Config{Store: shared}, perUser)
	r.send(ada, 3)
	health := r.get().Shared
	equal(t, "health", fmt.Sprint(health.Degraded, health.Calls, health.CallSeconds > 0), "false 3 true")

	server.Kill()
	equal(t, "detail", r.fails(http.StatusServiceUnavailable, "reset", adaQuery), "the store is out of reach, so nothing was looked up or changed")
	contains(t, r.log.String(), `change failed" action=reset rule=api client="user=ada" operator=kim`)
	equal(t, "allowed after a reset that failed", r.send(ada, 1), 0)
	health = r.get().Shared
	equal(t, "health", fmt.Sprint(health.Degraded, health.Errors), "true 2")
}

// A readOnlyStore answers a look-up, and fails a change.
type readOnlyStore struct{ store.Store }

func (s readOnlyStore) Apply(ctx context.Context, ops []store.Op, results []strategy.Decision) error {
	if ops[0].Verb != strategy.Check {
		return errors.New("read only")
	}
	return s.Store.Apply(ctx, ops, results)
}

func TestChangeThatFailsIsLogged(t *testing.T) {
	r := start(t, core.Config{Store: readOnlyStore{memstore.New(memstore.Config{})}}, perUser)
	w := r.call(http.MethodPost, "/api/reset", adaQuery)
	equal(t, "status", w.Code, http.StatusServiceUnavailable)
	contains(t, w.Body.String(), "may not hold on every replica")
	contains(t, r.log.String(), `change failed" action=reset rule=api client="user=ada" operator=kim`)
	equal(t, "listed as failed", r.get().Changes[0].Failed, true)
}

func TestANetworkIsNamedByItselfOrByAnAddress(t *testing.T) {
	r := start(t, core.Config{}, core.Rule{Name: "net", Limit: core.SlidingWindow(3, time.Hour), Key: core.ByNetwork(24, 48)})
	r.send(ada, 4)
	listed, _ := json.Marshal(r.get().Refused[0].Query)
	named := func(ip string) string { return `{"rule": "net", "key": {"ip": "` + ip + `"}}` }
	for _, body := range []string{string(listed), named("192.0.2.0/24"), named("192.0.2.200")} {
		key := r.post("lookup", body)
		equal(t, body, fmt.Sprint(key.Client, " ", key.Used), "ip=192.0.2.0/24 3")
	}
	contains(t, r.call(http.MethodPost, "/admin/api/reset", named("192.0.2.0/23")).Body.String(), "holds many clients")
	r.post("reset", named("192.0.2.0/24"))
	equal(t, "allowed after a reset", r.send(ada, 4), 3)
}
