package browsertest

import (
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"

	"github.com/sluice/sluice/core"
)

const firstRefused = "#refused li button"

func TestDoubleClickOnARowOnlyLooksUp(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perIP, perUser)
	r.send("api", user("ada"), 9)
	for _, width := range []int{1200, 390} {
		p := r.open()
		p.MustSetViewport(width, 800, 1, false)
		before := p.middle(firstRefused)
		p.click(firstRefused)
		p.sees("#key-client", "user=ada")
		if width > 390 { // On a phone the card is below the list, and is scrolled into view.
			equal(t, "the row is under the pointer", p.isAt(before, "#refused button"), true)
			equal(t, "the row's place", p.middle(firstRefused), before)
		}
		p.clickAgain()
		p.sees("#key-usage", "3 of 3 used")
	}
	equal(t, "a change is logged", strings.Contains(r.log.String(), "operator"), false)
}

func TestFocusStaysInAFlood(t *testing.T) {
	needBrowser(t)
	r := start(t, core.Config{}, perUser)
	r.send("api", user("ada"), 20)
	r.send("api", user("bob"), 10)
	p := r.open()
	p.await(func() (string, bool) {
		p.check(p.Keyboard.Type(input.Tab))
		return "Tab does not reach the row", strings.Contains(p.text("#refused :focus"), "user=bob")
	})
	p.sees("#refused .title", "Holding still")

	r.send("api", user("bob"), 500)
	r.send("api", user("eve"), 900)
	p.sees("#refused :focus", "507")
	p.sees(firstRefused, "user=ada")
	p.check(p.Keyboard.Type(input.Enter))
	p.sees("#key-client", "user=bob")

	p.click("h1")
	p.sees(firstRefused, "user=eve")
	p.seesNothing("#refused .held")
}

func TestListHoldsStillUnderAMouseOrAFinger(t *testing.T) {
	needBrowser(t)
	for name, reach := range map[string]func(tab, proto.Point){
		"mouse": func(p tab, at proto.Point) { p.Mouse.MustMoveTo(at.X, at.Y) },
		"finger": func(p tab, at proto.Point) {
			p.check(proto.EmulationSetTouchEmulationEnabled{Enabled: true}.Call(p))
			p.Touch.MustTap(at.X, at.Y)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, core.Config{}, perUser)
			r.send("api", user("ada"), 10)
			p := r.open()
			at := p.middle(firstRefused)
			reach(p, at)
			p.sees("#refused .title", "Holding still")
			r.send("api", user("eve"), 50)
			r.send("api", user("ada"), 10)
			p.await(func() (string, bool) {
				reach(p, at) // a touch holds the list only for a while
				got := p.text(firstRefused)
				return "the first row is " + got, strings.Contains(got, "user=ada") && strings.Contains(got, "17")
			})
			if name == "mouse" {
				p.Mouse.MustMoveTo(1, 1)
			}
			p.sees(firstRefused, "user=eve")
			p.seesNothing("#refused .held")
		})
	}
}
