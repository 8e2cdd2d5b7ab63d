package browsertest

import (
	"cmp"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/redistest"
)

func TestActionsOnATenantWithALimitOfItsOwn(t *testing.T) {
	needBrowser(t)
	orgOf := func(r *core.Request) string { return cmp.Or(r.Parts["org"], r.Connection) }
	rule := core.Rule{Name: "monthly", Key: core.ShownAs("org", core.KeyFunc(orgOf)), Limit: core.Calendar(0, core.Month, time.UTC)}
	rule.LimitFor = func(r *core.Request) core.Limit {
		return map[string]core.Limit{"acme": core.SlidingWindow(3, 24*time.Hour)}[orgOf(r)]
	}
	server, acme := redistest.Start(t), &core.Request{Connection: "acme"}
	here := start(t, on(t, server), rule)
	here.send("monthly", acme, 5)

	p := here.open()
	p.click(firstRefused)
	p.sees("#key-usage", "3 of 3 used")
	p.click("#reset")
	p.sees("#outcome", "Reset org=acme")
	equal(t, "allowed after a reset", here.send("monthly", acme, 9), 3)

	p.fill("#key-new-limit", "5 per month (calendar)")
	p.click("#key-override button")
	p.sees("#effect", "Its count will start afresh")
	p.click("#cancel")
	equal(t, "allowed after declining", here.send("monthly", acme, 9), 0)
	p.fill("#key-new-limit", "5")
	p.click("#key-override button")
	p.sees("#outcome", "Gave org=acme 5 per 24h")
	equal(t, "allowed under 5", here.send("monthly", acme, 1), 1)
	p.sees("#key-usage", "4 of 5 used")

	p.click("#ban")
	p.sees("#outcome", "Banned org=acme")
	equal(t, "allowed under the ban", here.send("monthly", acme, 1), 0)

	other := start(t, on(t, server), rule)
	p = other.open()
	p.click(`#overrides button[aria-label^="Unban"]`)
	p.sees("#overrides .outcome", "Unbanned")
	equal(t, "allowed after the ban", other.send("monthly", acme, 9), 1)
}
