package browsertest

import (
	"fmt"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/redistest"
)

const firstOverride = "#overrides li"

func TestOneReplicasChangesAreSeenAndUndoneOnAnother(t *testing.T) {
	needBrowser(t)
	server := redistest.Start(t)
	a, b := start(t, on(t, server), perUser), start(t, on(t, server), perUser)
	first, second := a.open(), b.open()
	names := [2]string{first.text("#replica"), second.text("#replica")}
	equal(t, fmt.Sprint(names, " are alike"), names[0] == names[1], false)

	first.lookUp("user", "ada")
	first.sees("#key-new-limit", "3 per 1h")
	first.fill("#key-new-limit", "5/1h")
	first.choose("#key-span", "No end")
	first.click("#key-override button")
	first.sees("#outcome", "Gave user=ada 5 per 1h (sliding-window) under api with no end, on every replica")
	first.lookUp("user", "bob")
	first.click("#ban")

	second.sees(firstOverride, "banned")
	second.sees("#changes li", "by on-call on "+names[0])
	equal(t, "ada's requests", b.send("api", user("ada"), 9), 5)
	second.click(firstOverride + " button")
	second.sees("#overrides .outcome", "Unbanned")
	second.clickAgain() // on the row that has ended
	first.sees("#changes li", "Unbanned user=bob under api")
	first.sees("#changes li", "by on-call on "+names[1])
	equal(t, "ada's limit is overridden", b.usage("api", user("ada")).Overridden, true)

	first.lookUp("user", "ada")
	first.click("#clear")
	first.sees("#key-limit", "3 per 1h")
	first.seesNothing(firstOverride)
}

func TestKeyThatAllShareAsksFirst(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, core.Rule{Name: "all", Limit: perUser.Limit, Key: core.Global()})
	p := r.open()
	p.click("#find button")
	p.click("#ban")
	p.sees("#effect", "all who share it will be refused for 1h")
	equal(t, "allowed while it asks", r.send("all", user("ada"), 1), 1)
	p.click("#proceed")
	p.sees("#key-status", "Banned")
}

func TestManyOverridesArePagedAndSearched(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perUser)
	for i := range 230 {
		equal(t, "denying", r.Deny(t.Context(), fmt.Sprintf("user:bot-%03d", i), time.Hour), nil)
	}
	p := r.open()
	p.sees("#pages", "1 to 100 of 230")
	p.click("#older")
	p.sees("#pages", "101 to 200 of 230")
	p.fill("#match", "bot-042")
	p.check(p.Keyboard.Type(input.Enter))
	p.seesNothing("#pages")
	p.sees(firstOverride, "user:bot-042")
	p.choose("#kind", "Bans")
	p.seesNothing(firstOverride)
}
