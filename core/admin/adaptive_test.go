package admin

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

func TestAdaptiveLimitIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, core.Rule{
			Name: "load", Limit: core.Adaptive().Max(1), Wait: 50 * time.Millisecond,
			Priority: func(*core.Request) int { return 7 }, FairBy: core.ByIP(),
		})
		held, _ := r.gate.Enter(t.Context(), ada)
		r.send(ada, 2)
		held.Done(200)
		contains(t, r.call(http.MethodGet, "/admin/api/state", "").Body.String(),
			`"priority":true,"fair_by":"ip","adaptive":{"keys":1,"limit":1,"baseline_seconds":0.1,"shed":{"7":2}}`)
		equal(t, "rules that are not adaptive", start(t, core.Config{}, perUser).get().Rules[0].Adaptive, nil)
	})
}

func TestShedRequestsAreListedOnlyUnderAClientsKey(t *testing.T) {
	for want, rule := range map[string]core.Rule{
		`[]`:                             {Name: "load", Limit: core.Adaptive().Max(1), Wait: time.Millisecond},
		`["load user=ada overloaded 2"]`: {Name: "load", Limit: core.Adaptive().Max(1), Wait: time.Millisecond, Key: core.ByUser()},
		`["all everyone limit 2"]`:       {Name: "all", Limit: core.SlidingWindow(1, time.Hour), Key: core.Global()},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, core.Config{}, rule)
			held, _ := r.gate.Enter(t.Context(), ada)
			r.send(ada, 2)
			held.Done(200)
			equal(t, "most refused", r.listed(), want)
		})
	}
}

func TestAdaptiveLimitIsNeitherSharedNorAStop(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		r := start(t, core.Config{Store: open()}, core.Rule{Name: "load", Limit: core.Adaptive(), Key: core.Global()})
		equal(t, "shared", r.post("lookup", `{"rule": "load"}`).Shared, false)
		contains(t, r.fails(http.StatusPreconditionRequired, "limit", `{"rule": "load", "everyone": true, "limit": "adaptive"}`), "will give every client adaptive")
	})
}
