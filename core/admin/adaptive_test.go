package admin

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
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
