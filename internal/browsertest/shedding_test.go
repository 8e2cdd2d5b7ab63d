package browsertest

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestSheddingShowsItsLimitRoutesAndPlans(t *testing.T) {
	needBrowser(t)
	request := func(route, plan string) *core.Request {
		return &core.Request{Plan: plan, Parts: map[string]string{"route": route}}
	}
	r := start(t, core.Config{}, core.Rule{Name: "load", Limit: core.Adaptive().Max(1), Wait: time.Millisecond})
	held, _ := r.gates["load"].Enter(t.Context(), request("/search", "pro"))
	equal(t, "allowed", r.send("load", request("/search", "free"), 7)+r.send("load", request("/export", "<b>pro</b>"), 2), 0)
	held.Done(http.StatusOK)

	p := r.open()
	p.sees("#shedding figcaption", "limit now 1")
	p.sees("#shedding tbody", "/search\tfree\t7\n/export\t<b>pro</b>\t2")
	width := func() float64 {
		return p.MustEval(`() => document.querySelector("#shedding path").getBBox().width`).Num()
	}
	before := width()
	p.await(func() (string, bool) { return "the plot does not grow", width() > before })
	equal(t, "a priority is shown", strings.Contains(p.text("body"), "priority"), false)
	equal(t, "rows of the most refused", len(p.MustElements("#refused li")), 0)

	plain := start(t, core.Config{}, perUser).open()
	equal(t, "the section without an adaptive rule", plain.text("#shedding"), "")
}
