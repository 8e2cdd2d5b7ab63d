package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

// spread is how long an override may take to reach another replica.
const spread = time.Second

func (r replica) change(action, body string) change {
	r.t.Helper()
	return decode[change](r.t, r.call(http.MethodPost, "/api/"+action, body))
}

func (r replica) overrides(params string) overrideList {
	r.t.Helper()
	return decode[overrideList](r.t, r.call(http.MethodGet, "/api/overrides?"+params, ""))
}

// fails returns the detail of a request that must fail with status.
func (r replica) fails(status int, action, body string) string {
	r.t.Helper()
	w := r.call(http.MethodPost, "/api/"+action, body)
	var p problem
	if err := json.Unmarshal(w.Body.Bytes(), &p); err != nil || w.Code != status {
		r.t.Errorf("%s %s: status %d, want %d: %s", action, body, w.Code, status, w.Body)
	}
	return p.Detail
}

func TestOverridesAreSetListedAndClearedAcrossReplicas(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		a, b := start(t, core.Config{Store: open()}, perUser), start(t, core.Config{Store: open()}, perUser)
		eve, bob := &core.Request{User: "eve"}, &core.Request{User: "bob"}
		a.send(ada, 3)
		done := a.change("limit", `{"rule": "api", "key": {"user": "ada"}, "limit": "5/1h", "duration": "24h"}`)
		equal(t, "the answer", done.Client+" "+done.Limit, "user=ada 5 per 1h (sliding-window)")
		time.Sleep(time.Millisecond)
		a.change("deny", `{"entry": " User: eve"}`)
		time.Sleep(time.Millisecond)
		a.post("ban", `{"rule": "api", "key": {"user": "bob"}, "duration": "1h"}`)
		time.Sleep(spread)
		equal(t, "allowed", fmt.Sprint(b.send(ada, 9), b.send(eve, 1), b.send(bob, 1)), "2 0 0")
		equal(t, "overridden", b.post("lookup", adaQuery).Overridden, true)
		contains(t, a.log.String(), `changed an override" action=limit rule=api client="user=ada" operator=kim operator_ip=192.0.2.1 limit="5 per 1h (sliding-window)" duration=24h`)

		undo := map[core.Action]string{core.ActionLimit: "clear", core.ActionDeny: "undeny", core.ActionBan: "unban"}
		var listed []string
		for _, o := range b.overrides("").Overrides {
			listed = append(listed, fmt.Sprint(o.Action, " ", o.Operator, " ", o.Replica == a.config.Replica, " ", o.Until.IsZero()))
			body, _ := json.Marshal(o.Query)
			b.change(undo[o.Action], string(body))
		}
		equal(t, "listed", strings.Join(listed, ", "), "ban kim true false, deny kim true true, limit kim true false")
		time.Sleep(spread)
		equal(t, "allowed afterwards", fmt.Sprint(a.send(ada, 1), a.send(eve, 1), a.send(bob, 1)), "0 1 1")
		equal(t, "left", a.overrides("").Total, 0)

		var changes []string
		for _, c := range decode[changeList](t, a.call(http.MethodGet, "/api/changes", "")).Changes {
			changes = append(changes, fmt.Sprint(c.Action, " ", c.Replica == b.config.Replica))
		}
		equal(t, "changes", strings.Join(changes, ", "), "clear true, undeny true, unban true, ban false, deny false, limit false")
	})
}

func TestSweepingChangesNeedConfirming(t *testing.T) {
	r := start(t, core.Config{}, perUser, core.Rule{Name: "all", Limit: core.FixedWindow(1000, time.Hour), Key: core.Global()})
	for _, c := range []struct{ action, body, effect string }{
		{"limit", `"rule": "api", "everyone": true, "limit": "1/1h", "duration": "15m"`,
			"will give every client 1 per 1h (sliding-window) for 15m, in place of 3 per 1h (sliding-window). Counts under that limit carry over."},
		{"limit", `"rule": "api", "everyone": true, "limit": "1/1m"`, "Counts start afresh"},
		{"limit", `"rule": "api", "everyone": true, "limit": "0/1h"`, "will refuse all requests from every client with no end"},
		{"limit", `"rule": "api", "everyone": true, "limit": "unlimited"`, "will be switched off"},
		{"clear", `"rule": "api", "everyone": true`, "The rule's own limit is 3 per 1h"},
		{"limit", `"rule": "all", "limit": "5/1h"`, `all who share the key "everyone"`},
		{"deny", `"entry": "192.0.2.77/24", "duration": "1h"`, "all 256 addresses in 192.0.2.0/24 will be refused at every gate for 1h, even if they are on an allow list. That includes your own address"},
		{"undeny", `"entry": "192.0.2.0/24"`, "will be let in again"},
		{"deny", `"entry": "0.0.0.0/0"`, "all 4294967296 addresses"},
		{"deny", `"entry": "2001:db8::/32"`, "every address in 2001:db8::/32"},
	} {
		before, logged := fmt.Sprint(r.overrides("")), r.log.Len()
		contains(t, r.fails(http.StatusPreconditionRequired, c.action, "{"+c.body+"}"), c.effect)
		equal(t, "overrides before confirming", fmt.Sprint(r.overrides("")), before)
		equal(t, "logged before confirming", r.log.Len(), logged)
		r.change(c.action, `{"confirm": true, `+c.body+"}")
		equal(t, "changed by "+c.body, fmt.Sprint(r.overrides("")) != before, true)
	}
}

func TestBadOverrides(t *testing.T) {
	r := start(t, core.Config{}, perUser)
	r.change("deny", `{"entry": "198.51.100.0/24", "confirm": true}`)
	for _, c := range []struct {
		action, body string
		status       int
		want         string
	}{
		{"limit", adaQuery, 400, "write an amount"},
		{"limit", `{"rule": "api", "limit": "5/1h"}`, 400, "give the client's user"}, // not every client
		{"limit", `{"rule": "api", "key": {"user": "ada"}, "everyone": true, "limit": "5/1h"}`, 400, "not both"},
		{"limit", `{"rule": "api", "key": {"user": "ada"}, "limit": "2 (concurrency)"}`, 400, "not possible"},
		{"limit", `{"rule": "api", "key": {"user": "ada"}, "limit": "5/1h", "duration": "0s"}`, 400, "needs a duration"},
		{"limit", `{"rule": "apj", "everyone": true, "limit": "5/1h"}`, 404, "apj"},
		{"ban", `{"rule": "api", "everyone": true, "duration": "1h"}`, 400, "ban has no everyone"},
		{"deny", `{"entry": "ada"}`, 400, "give an address"},
		{"deny", `{"entry": "user:ada", "rule": "api"}`, 400, "deny has no rule"},
		{"deny", `{"entry": "user:ada", "duration": "-1h"}`, 400, "from 1ms"},
		{"undeny", `{"entry": "198.51.100.7"}`, 404, "a wider network is lifted as a whole"},
	} {
		contains(t, r.fails(c.status, c.action, c.body), c.want)
	}
	equal(t, "overrides", r.overrides("").Total, 1)
	for _, params := range []string{"offset=-1", "offset=x", "action=reset"} {
		equal(t, params, r.call(http.MethodGet, "/api/overrides?"+params, "").Code, http.StatusBadRequest)
	}
}

func TestOverridesArePagedAndFiltered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, perUser)
		r.change("limit", `{"rule": "api", "everyone": true, "limit": "9/1h", "confirm": true}`)
		for i := range 250 {
			time.Sleep(time.Millisecond)
			equal(t, "denying", r.limiter.Deny(t.Context(), netip.AddrFrom4([4]byte{203, 0, 113, byte(i)}).String(), 0), nil)
		}
		for params, want := range map[string]string{
			"":                           "100 of 251, then 100",
			"offset=200":                 "51 of 251, then 0",
			"offset=9223372036854775807": "0 of 251, then 0",
			"action=deny&offset=150":     "100 of 250, then 0",
			"match=113.24":               "11 of 11, then 0",
			"match=KIM":                  "1 of 1, then 0",
		} {
			list := r.overrides(params)
			equal(t, params, fmt.Sprintf("%d of %d, then %d", len(list.Overrides), list.Total, list.Next), want)
			equal(t, "whole rules", len(list.WholeRules), 1)
		}
	})
}

func TestListedBanIsLiftedUnderTheUsersOwnLimit(t *testing.T) {
	rule := perUser
	rule.LimitFor = func(r *core.Request) core.Limit {
		return map[string]core.Limit{"ada": core.FixedWindow(9, 24*time.Hour)}[r.User]
	}
	r := start(t, core.Config{}, rule)
	r.post("ban", `{"rule": "api", "key": {"user": "ada"}, "duration": "1h"}`)
	equal(t, "allowed under the ban", r.send(ada, 1), 0)
	listed, _ := json.Marshal(r.overrides("action=ban").Overrides[0].Query)
	r.post("unban", string(listed))
	equal(t, "allowed afterwards", r.send(ada, 1), 1)
}

func TestOverridesOfARuleThatHasGoneCanBeCleared(t *testing.T) {
	r := start(t, core.Config{}, perUser)
	r.change("limit", `{"rule": "api", "key": {"user": "ada"}, "limit": "9/1h"}`)
	r.change("limit", `{"rule": "api", "everyone": true, "limit": "9/1h", "confirm": true}`)
	equal(t, "update", r.gate.Update(core.Policy{Rules: []core.Rule{{Name: "other", Limit: perUser.Limit}}}), nil)
	list := r.overrides("")
	equal(t, "listed", list.Total, 2)
	for _, o := range list.Overrides {
		o.Query.Confirm = true
		body, _ := json.Marshal(o.Query)
		equal(t, "client", r.change("clear", string(body)).Client, o.Client)
	}
	equal(t, "left", r.overrides("").Total, 0)
}
