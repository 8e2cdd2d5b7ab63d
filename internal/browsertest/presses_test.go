package browsertest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/redistest"
)

// asPhone gives the tab a phone's screen, which takes touches.
func (p tab) asPhone() tab {
	p.check(proto.EmulationSetTouchEmulationEnabled{Enabled: true}.Call(p))
	p.MustSetViewport(390, 700, 1, true)
	return p
}

// tap touches a point. The page is told that this happened at the given time, however slow the machine is.
func (p tab) tap(at proto.Point, when time.Time) {
	p.t.Helper()
	stamp := proto.TimeSinceEpoch(float64(when.UnixMilli()) / 1000)
	p.check(proto.InputDispatchTouchEvent{Type: proto.InputDispatchTouchEventTypeTouchStart, TouchPoints: []*proto.InputTouchPoint{{X: at.X, Y: at.Y}}, Timestamp: stamp}.Call(p))
	p.check(proto.InputDispatchTouchEvent{Type: proto.InputDispatchTouchEventTypeTouchEnd, TouchPoints: []*proto.InputTouchPoint{}, Timestamp: stamp + 0.05}.Call(p))
}

// isAt reports whether a tap at the point would reach selector.
func (p tab) isAt(at proto.Point, selector string) bool {
	return p.MustEval(`(x, y, s) => Boolean(document.elementFromPoint(x, y)?.closest(s))`, at.X, at.Y, selector).Bool()
}

// place returns the middle of selector, without scrolling.
func (p tab) place(selector string) proto.Point {
	box := p.MustEval(`(s) => document.querySelector(s).getBoundingClientRect().toJSON()`, selector)
	return proto.Point{X: box.Get("x").Num() + box.Get("width").Num()/2, Y: box.Get("y").Num() + box.Get("height").Num()/2}
}

// scrollTo scrolls until the middle of selector is at a height on the screen.
func (p tab) scrollTo(selector string, y float64) {
	p.MustEval(`(by) => scrollBy(0, by)`, p.place(selector).Y-y)
}

// enter presses Enter on selector, and holds the key until it has repeated the given number of times.
func (p tab) enter(selector string, repeats int, between func()) {
	p.t.Helper()
	p.middle(selector)
	p.MustEval(`(s) => document.querySelector(s).focus()`, selector)
	for i := range 1 + repeats {
		down := input.Enter.Encode(proto.InputDispatchKeyEventTypeKeyDown, 0)
		down.AutoRepeat = i > 0
		p.check(down.Call(p))
		between()
	}
	p.check(input.Enter.Encode(proto.InputDispatchKeyEventTypeKeyUp, 0).Call(p))
}

func (p tab) hasFocus(selector string) bool {
	return p.MustEval(`(s) => document.activeElement.matches(s)`, selector).Bool()
}

// refreshes waits until the page has begun n more refreshes.
func (p tab) refreshes(n int) {
	p.t.Helper()
	for range n {
		before := p.text("#live")
		p.await(func() (string, bool) { return "the page is not refreshed", p.text("#live") != before })
	}
}

// actions counts what operators have done or tried on the replica.
func (r *replica) actions() int { return strings.Count(r.log.String(), "sluice: an operator") }

func (r *replica) deny(entries ...string) {
	r.t.Helper()
	for _, entry := range entries {
		equal(r.t, "denying", r.Deny(r.t.Context(), entry, time.Hour), nil)
	}
}

func TestLiftedRowKeepsItsPlaceAndOffersAnUndo(t *testing.T) {
	needBrowser(t)
	r := start(t, on(t, redistest.Start(t)), perUser)
	r.deny("user:bob", "user:ada")
	p := r.open().asPhone()
	p.sees(firstOverride, "user:ada")
	lift := p.middle(firstOverride + " .end")
	p.scrollTo(firstOverride, 300)
	lift.Y = 300
	below := p.place(firstOverride + ":nth-child(2)")

	first := time.Now()
	p.tap(lift, first)
	r.deny("user:eve") // A newer row would go on top.
	p.sees("#overrides .outcome", "Lifted the denial of user:ada")
	p.tap(lift, first.Add(500*time.Millisecond))
	equal(t, "the row's button is under the finger", p.isAt(lift, ".ended .end"), true)
	equal(t, "the next row's place", p.place(".ended + li"), below)
	p.refreshes(2)
	equal(t, "actions", r.actions(), 1)
	equal(t, "allowed for ada, bob and eve", fmt.Sprint(r.send("api", user("ada"), 1), r.send("api", user("bob"), 1), r.send("api", user("eve"), 1)), "1 0 0")

	p.tap(p.middle(".ended .undo"), time.Now())
	p.sees("#overrides .outcome", "Denied user:ada")
	p.seesNothing(".ended")
	equal(t, "allowed after the undo", r.send("api", user("ada"), 1), 0)
	all, err := r.Overrides(t.Context())
	p.check(err)
	equal(t, "the denial ends when it would have", all[0].Until.Sub(all[len(all)-1].Until).Abs() < 10*time.Second, true)
}

func TestFocusStaysAndAHeldKeyActsOnce(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perUser)
	r.deny("user:bob", "user:eve")
	equal(t, "limiting", r.SetLimit(t.Context(), "api", user("ada"), core.SlidingWindow(1, time.Hour), 0), nil)
	p := r.open()
	p.lookUp("user", "ada")
	for i, c := range []struct {
		button, outcome, message, user string
		allowed                        int
	}{
		{"#ban", "#outcome", "Banned user=ada", "ada", 0},
		{"#unban", "#outcome", "Unbanned user=ada", "ada", 1},
		{"#clear", "#outcome", "Cleared any limit", "ada", 2},
		{`#overrides [aria-label$=" user:eve"].end`, "#overrides .outcome", "Lifted the denial of user:eve", "eve", 3},
	} {
		p.enter(c.button, 7, func() { p.sees(c.outcome, c.message) })
		p.refreshes(1)
		equal(t, c.button+" has the focus", p.hasFocus(c.button), true)
		equal(t, "actions after "+c.button, r.actions(), i+1)
		equal(t, "allowed after "+c.button, r.send("api", user(c.user), 9), c.allowed)
	}

	p.check(p.Keyboard.Type(input.Enter, input.Tab, input.Enter)) // The first is on the button that has been used.
	p.sees("#overrides .outcome", "Denied user:eve")
	p.seesNothing(".ended") // A refresh may overtake the listing that follows the action.
	equal(t, "the row has the focus after its undo", p.hasFocus(`[aria-label="Lift user:eve"]`), true)
	equal(t, "actions", r.actions(), 5)
	equal(t, "bob is denied", r.usage("api", user("bob")).Denied, true)
}

func TestTappedClientsCardIsInViewOnAPhone(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perUser)
	r.send("api", user("ada"), 9)
	p := r.open().asPhone()
	p.middle(firstRefused)
	p.tap(p.place(firstRefused), time.Now())
	p.sees("#key-client", "user=ada")
	for _, part := range []string{"#key-client", "#ban", "#clear"} {
		equal(t, part+" is in view", p.isAt(p.place(part), part), true)
	}

	// A second tap lands on whatever the scrolling has brought under the finger.
	at := proto.Point{X: p.place("#ban").X, Y: 350}
	p.fill(`[data-part="user"]`, "bob") // This closes the card.
	p.scrollTo(firstRefused, at.Y)
	first := time.Now()
	p.tap(at, first)
	p.sees("#key-client", "user=ada")
	p.scrollTo("#ban", at.Y)
	equal(t, "Ban is under the finger", p.isAt(at, "#ban"), true)
	p.tap(at, first.Add(500*time.Millisecond))
	p.refreshes(2)
	equal(t, "actions", r.actions(), 0)

	p.tap(at, time.Now())
	p.sees("#outcome", "Banned user=ada")
	equal(t, "ada is banned", r.usage("api", user("ada")).BannedUntil.IsZero(), false)
}

func TestTapOnTheOutageBannerPressesNothing(t *testing.T) {
	needBrowser(t)
	local := perUser
	local.Local = true // A ban under this rule works without the store.
	server := redistest.Start(t)
	r := start(t, on(t, server), local)
	p := r.open().asPhone()
	p.lookUp("user", "ada")
	p.sees("#key-client", "user=ada")
	server.Kill()
	p.sees("#degraded", "out of reach")
	p.scrollTo("#ban", p.place("#degraded").Y)
	at := p.place("#ban")
	equal(t, "the banner hides Ban", p.isAt(at, "#degraded"), true)
	p.tap(at, time.Now())
	p.refreshes(2)
	equal(t, "actions", r.actions(), 0)
	equal(t, "ada's next request", r.send("api", user("ada"), 1), 1)
}
