package browsertest

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/redistest"
)

func TestButtonsWaitForALookUpOfWhatIsTyped(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perUser)
	p := r.open()
	p.lookUp("user", "ada")
	p.sees("#key-client", "user=ada")
	p.fill(`[data-part="user"]`, "mallory")
	equal(t, "the button", p.text("#ban"), "")

	p.click("#find button")
	p.click("#ban")
	p.sees("#outcome", "Banned user=mallory under api for 1h")
	equal(t, "ada's requests", r.send("api", user("ada"), 1), 1)
	equal(t, "mallory's requests", r.send("api", user("mallory"), 1), 0)
}

func TestCardSaysWhatTheClientGets(t *testing.T) {
	needBrowser(t)
	costed := core.Rule{Name: "costed", Limit: perUser.Limit, Key: core.ByUser(), Cost: func(r *core.Request) int64 { return r.Size }}
	tiered := core.Rule{Name: "tiered", Limit: perUser.Limit, Key: core.ByUser(), LimitFor: func(r *core.Request) core.Limit {
		if r.HTTP.Header.Get("Tier") == "gold" {
			return core.FixedWindow(7, 24*time.Hour)
		}
		return core.Limit{}
	}}
	r := start(t, core.Config{Deny: []string{"user:eve"}, Allow: []string{"user:monitor"}}, perUser, costed, tiered)
	equal(t, "banning", r.Ban(t.Context(), "api", user("monitor"), time.Hour), nil)
	r.send("costed", &core.Request{User: "ada", Size: 50}, 1)
	gold := httptest.NewRequest(http.MethodGet, "/", nil)
	gold.Header.Set("Tier", "gold")
	r.send("tiered", &core.Request{User: "ada", HTTP: gold}, 20)

	p := r.open()
	for _, c := range []struct{ rule, user, status, note string }{
		{"api", "ada", "Within its limit", "lists of addresses are not checked"},
		{"api", "eve", "Denied", "every request is refused"},
		{"api", "monitor", "Allow-listed", "neither counts nor refuses it"},
		{"costed", "ada", "Depends on the cost", "cost 50"},
		{"tiered", "bob", "Limit not known", "may miss the real count"},
		{"tiered", "ada", "Limited", "lists of addresses are not checked"},
	} {
		p.choose("#rule", c.rule)
		p.lookUp("user", c.user)
		p.sees("#key-status", c.status)
		p.sees("#key-note", c.note)
	}
	p.lookUp("user", "bob")
	p.sees("#key-status", "Limit not known")
	p.click("#ban")
	p.sees("#outcome", "Its limit is not known, so check its next request")
}

func TestLongerBanStandsUntilItIsLiftedElsewhere(t *testing.T) {
	needBrowser(t)
	server := redistest.Start(t)
	here, elsewhere := start(t, on(t, server), perUser), start(t, on(t, server), perUser)
	p := here.open()
	p.lookUp("user", "ada")
	p.click("#ban")
	p.sees("#outcome", "Banned user=ada under api for 1h, on every replica")
	p.choose("#duration", "5 minutes")
	p.click("#ban")
	p.sees("#outcome", "user=ada has a longer ban, which stands until")

	equal(t, "unbanning", elsewhere.Unban(t.Context(), "api", user("ada")), nil)
	p.seesNothing("#outcome")
	p.sees("#key-status", "Within its limit")
}

func TestOutageIsToldPlainlyAndItsMessageGoes(t *testing.T) {
	needBrowser(t)
	server := redistest.Start(t)
	p := start(t, on(t, server), perUser).open()
	p.lookUp("user", "ada")
	p.sees("#key-status", "Within its limit")
	server.Kill()
	p.sees("#degraded", "out of reach")
	p.click("#ban")
	p.sees("#outcome", "Ban (user=ada): the store is out of reach, so nothing was looked up or changed.")
	p.sees("#changes li", "Failed to ban user=ada")
	equal(t, "Go's words are shown", strings.Contains(p.text("body"), "dial"), false)

	server.Restart()
	p.seesNothing("#outcome")
	p.seesNothing("#degraded")
	p.sees("#key-status", "Within its limit")
}

func TestPickedAndPastedClientsAreLookedUp(t *testing.T) {
	needBrowser(t)
	perToken := core.Rule{Name: "tokens", Limit: perUser.Limit, Key: core.ByConnection()}
	r := start(t, core.Config{}, perUser, perIP, perToken)
	r.send("site", address("192.0.2.7"), 9)
	r.send("tokens", &core.Request{Connection: "secret"}, 8)
	r.send("api", user("ada"), 2)
	p := r.open()
	for _, row := range [][2]string{{"1", "ip=192.0.2.7"}, {"2", "connection=#"}} {
		p.click("#refused li:nth-child(" + row[0] + ") button")
		p.sees("#key-client", row[1])
		p.click("#find button")
		p.sees("#key-usage", "3 of 3 used")
	}
	p.lookUp("connection", p.text("#key-client"))
	p.sees("#outcome", "only a digest")

	p.choose("#rule", "api")
	for _, pasted := range []string{"user=ada", ` client="user=ada"`} {
		p.lookUp("user", pasted)
		p.sees("#key-usage", "2 of 3 used")
		equal(t, "the client", p.text("#key-client"), "user=ada")
	}
	p.lookUp("user", " ")
	p.sees("#outcome", "give the client's user, or its ip")
}

func TestUsersTextStaysText(t *testing.T) {
	needBrowser(t)
	const name = `<b id="made">&amp;</b>`
	r := start(t, core.Config{}, perUser)
	r.send("api", user(name), 5)
	p := r.open()
	p.click(firstRefused)
	p.click("#ban")
	for _, place := range []string{"#refused", "#key-client", "#outcome", "#overrides", "#changes"} {
		p.sees(place, "user="+name)
	}
	equal(t, "an element is made", p.MustHas("#made"), false)
}
