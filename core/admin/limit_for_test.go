package admin

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

// tiered has a secret key, and a limit that only the real request can tell.
var tiered = core.Rule{Name: "api", Limit: perUser.Limit, Key: core.ByHeader("Token"), LimitFor: func(r *core.Request) core.Limit {
	if r.HTTP.Header.Get("Tier") == "gold" {
		return core.FixedWindow(7, 24*time.Hour)
	}
	return core.Limit{}
}}

const typedGold = `{"rule": "api", "key": {"header:Token": "hunter2"}}`

func gold() *core.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header = http.Header{"Token": {"hunter2"}, "Tier": {"gold"}}
	return &core.Request{HTTP: r}
}

// do posts q, expects status, and gives other replicas time to follow.
func (r replica) do(action string, q query, status int) string {
	r.t.Helper()
	body, _ := json.Marshal(q)
	w := r.call(http.MethodPost, "/admin/api/"+action, string(body))
	if w.Code != status {
		r.t.Fatalf("%s %s: status %d, want %d: %s", action, body, w.Code, status, w.Body)
	}
	time.Sleep(2 * time.Second)
	return w.Body.String()
}

func TestListedActionsReachTheLimitOfTheRealRequest(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		here, other := start(t, core.Config{Store: open()}, tiered), start(t, core.Config{Store: open()}, tiered)
		equal(t, "allowed at first", here.send(gold(), 9), 7)
		entry := *here.get().Refused[0].Query
		equal(t, "secret parts in the entry", len(entry.Key), 0)

		contains(t, other.do("lookup", entry, 200), `"used":7,"capacity":7`)
		other.do("reset", entry, 200)
		equal(t, "allowed after a reset", here.send(gold(), 1), 1)

		entry.Duration = "1h"
		other.do("ban", entry, 200)
		equal(t, "allowed under the ban", here.send(gold(), 1), 0)

		restarted := start(t, core.Config{Store: open()}, tiered)
		restarted.do("unban", restarted.overrides("").Overrides[0].Query, 200)
		equal(t, "allowed after the ban", here.send(gold(), 9), 6)
	})
}

func TestTypedKeyTakesTheLimitOfItsLastRefusal(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		r := start(t, core.Config{Store: open()}, tiered)
		r.send(gold(), 9)
		equal(t, "capacity", *r.post("reset", typedGold).Capacity, 7)
		equal(t, "allowed after a reset", r.send(gold(), 9), 7)
	})
}

func TestUnbanEndsTheBanUnderItsRecordedLimit(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		for _, action := range []string{"unban", "reset"} {
			here, other := start(t, core.Config{Store: open()}, tiered), start(t, core.Config{Store: open()}, tiered)
			equal(t, "banning", here.limiter.Ban(core.WithOperator(t.Context(), "kim", ""), "api", gold(), time.Hour), nil)
			equal(t, "allowed under the ban", here.send(gold(), 1), 0)
			time.Sleep(2 * time.Second)
			other.post(action, typedGold)
			time.Sleep(2 * time.Second)
			equal(t, "allowed after "+action, here.send(gold(), 1), 1)
		}
	})
}

func TestListedBanOutlastsAnOverride(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		r := start(t, core.Config{Store: open()}, tiered)
		r.send(gold(), 9)
		equal(t, "overriding", r.limiter.SetLimit(t.Context(), "api", gold(), core.TokenBucket(1, time.Hour), time.Minute), nil)
		equal(t, "allowed under the override", r.send(gold(), 2), 1)
		entry := *r.get().Refused[0].Query
		r.do("reset", entry, 200)
		entry.Duration = "1h"
		r.do("ban", entry, 200)
		equal(t, "allowed under both", r.send(gold(), 1), 0)
		time.Sleep(10 * time.Minute)
		equal(t, "allowed under the ban alone", r.send(gold(), 1), 0)
		r.do("unban", r.overrides("").Overrides[0].Query, 200)
		equal(t, "allowed in the end", r.send(gold(), 9), 7)
	})
}

func TestActionOnADigestOfUnknownLimitFails(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		here, other := start(t, core.Config{Store: open()}, tiered), start(t, core.Config{Store: open()}, tiered)
		here.send(gold(), 9)
		digest := here.get().Refused[0].Query.Digest
		time.Sleep(10 * time.Minute) // The fleet has forgotten the refusal, and with it the limit.
		for action, q := range map[string]query{"reset": {}, "unban": {}, "ban": {Duration: "1h"}, "limit": {Limit: "9"}} {
			q.Rule, q.Digest = "api", digest
			contains(t, other.do(action, q, http.StatusConflict), "give the client's header:Token")
		}
		contains(t, other.do("limit", query{Rule: "api", Digest: digest, Limit: "9/1h"}, http.StatusPreconditionRequired), "is not known")
		contains(t, other.do("lookup", query{Rule: "api", Digest: digest}, 200), `"unknown":["limit"`)
		contains(t, other.do("reset", query{Rule: "api", Digest: digest, RuleLimit: "lots"}, http.StatusBadRequest), "rule_limit")
		equal(t, "changes", other.overrides("").Total, 0)
		equal(t, "allowed", here.send(gold(), 1), 0)
	})
}

func TestANumberAloneChangesOnlyTheCount(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		rule := core.Rule{Name: "api", Limit: core.FixedWindow(3, 24*time.Hour), Key: core.ByUser()}
		r := start(t, core.Config{Store: open()}, rule)
		set := func(limit string, status int) string {
			t.Helper()
			return r.do("limit", query{Rule: "api", Key: map[string]string{"user": "ada"}, Limit: limit}, status)
		}
		r.send(ada, 3)
		contains(t, set("5/1h", http.StatusPreconditionRequired), "user=ada has used 3 of 3")
		equal(t, "allowed before an answer", r.send(ada, 1), 0)
		set(" 5 ", 200)
		equal(t, "allowed under 5", r.send(ada, 9), 2)
		set("6 per 24h (fixed-window)", 200)
		equal(t, "allowed under 6", r.send(ada, 9), 1)
		set("unlimited", 200)
		contains(t, set("7", http.StatusBadRequest), "write a whole limit")

		r.do("limit", query{Rule: "api", Everyone: true, Limit: "8", Confirm: true}, 200)
		equal(t, "allowed under 8 for all", r.send(ada, 9), 2)
		r.do("limit", query{Rule: "api", Everyone: true, Limit: "1/1h", Confirm: true}, 200)
		equal(t, "allowed under another window", r.send(ada, 9), 1)
		r.do("limit", query{Rule: "api", Everyone: true, Limit: "2", Confirm: true}, 200)
		equal(t, "allowed under that window's new count", r.send(ada, 9), 1)
	})
}
