package browsertest

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/redistest"
)

func TestMessagesStayOnRedisWhileTheyAreTrue(t *testing.T) {
	needBrowser(t)
	r := start(t, on(t, redistest.Start(t)), perIP, perUser)
	r.deny("192.0.2.1")
	p := r.open()
	p.click(firstOverride + " .end")
	p.sees("#overrides .outcome", "Lifted")
	p.fill("#entry", "203.0.113.9")
	p.click("#deny button")
	p.sees("#deny-outcome", "Denied")
	p.fill("#whole-limit", "1")
	p.click("#whole button")
	p.click("#proceed")
	p.sees("#whole-outcome", "Gave every client 1 per 1h")

	p.MustEval(`() => { document.querySelector("#changes li").id = "kept" }`)
	p.refreshes(4)
	for _, message := range []string{"#overrides .outcome", "#deny-outcome", "#whole-outcome", "#kept"} {
		equal(t, message+" is shown", p.text(message) != "", true)
	}
	equal(t, "allowed once lifted, under the new limit", r.send("site", address("192.0.2.1"), 9), 1)
	equal(t, "allowed once denied", r.send("site", address("203.0.113.9"), 1), 0)

	equal(t, "lifting", r.Undeny(t.Context(), "203.0.113.9"), nil)
	p.seesNothing("#deny-outcome")
}

func TestPageLoadedInAnOutageListsTheReplicasOwnCopy(t *testing.T) {
	needBrowser(t)
	server := redistest.Start(t)
	r := start(t, on(t, server), perUser)
	r.deny("user:eve")
	equal(t, "limiting", r.SetLimit(t.Context(), "api", nil, core.SlidingWindow(1, time.Hour), 0), nil)
	server.Kill()

	p := r.open()
	p.sees("#overrides ul", "user:eve")
	p.sees("#overrides .problem", "the replica's own copy")
	p.sees("#rules", "Overridden: 1 per 1h")
	equal(t, "eve's requests", r.send("api", user("eve"), 1), 0)
	equal(t, "ada's requests", r.send("api", user("ada"), 9), 1)

	late := start(t, on(t, server), perUser).open()
	late.sees("#overrides .problem", "the replica's own copy")
	for _, list := range []string{"#overrides ul", "#changes ul"} {
		empty := late.MustEval(`(s) => getComputedStyle(document.querySelector(s), "::after").content`, list).Str()
		equal(t, list+" says "+empty, strings.Contains(empty, "This replica knows of no"), true)
	}

	server.Restart()
	p.seesNothing("#overrides .problem")
	p.sees("#overrides ul", "user:eve")
}

func TestDenialThatWouldReachNobodySaysSo(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perIP)
	p := r.open()
	p.fill("#entry", "user:acme")
	p.click("#deny button")
	p.sees("#deny-outcome.mild", "this may deny nobody")

	ada := address("192.0.2.9")
	ada.User = "ada"
	for _, pasted := range []string{"user=ada ip=192.0.2.9", `client="user=ada" ip=192.0.2.9`, "ip=192.0.2.9 user=ada"} {
		p.fill("#entry", pasted)
		p.click("#deny button")
		p.sees("#deny-outcome.bad", "has several parts")
	}
	equal(t, "allowed after the errors", r.send("site", ada, 1), 1)
	p.fill("#entry", "user=ada")
	p.click("#deny button")
	p.sees("#deny-outcome.good", "Denied user:ada")
	equal(t, "allowed once denied", r.send("site", ada, 1), 0)
}
