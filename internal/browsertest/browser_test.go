package browsertest

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/launcher"
	"github.com/go-rod/rod/lib/proto"
)

// patience is how long a test waits for the page. Only a failure waits it out.
const patience = 30 * time.Second

var browser *rod.Browser // nil if there is none

func TestMain(m *testing.M) {
	// needBrowser limits the tests that run at once. The command line is parsed later, and overrules this.
	_ = flag.Set("test.parallel", "100")
	program, err := findBrowser()
	if err != nil && os.Getenv("SLUICE_REQUIRE_CHROMIUM") != "" {
		log.Fatal(err)
	} else if err != nil {
		m.Run()
		return
	}
	if programDir, err = os.MkdirTemp("", "browsertest"); err != nil {
		log.Fatal(err)
	}
	// Nothing is downloaded, and the browser resolves no name. As root it cannot have its sandbox.
	process := launcher.New().Bin(program).Leakless(false).NoSandbox(os.Geteuid() == 0).
		Set("disable-gpu").Set("disable-quic").Set("process-per-site").Set("disable-component-update").
		Set("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	url, err := process.Launch()
	if err != nil {
		log.Fatalf("starting %s: %v", program, err)
	}
	defer func() { _ = os.RemoveAll(programDir) }()
	defer process.Cleanup()
	defer process.Kill()
	browser = rod.New().ControlURL(url).NoDefaultDevice().MustConnect()
	m.Run()
}

func findBrowser() (string, error) {
	if name := os.Getenv("SLUICE_CHROMIUM"); name != "" {
		return exec.LookPath(name)
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"} {
		if program, err := exec.LookPath(name); err == nil {
			return program, nil
		}
	}
	return "", errors.New("there is no Chromium; run scripts/need-chromium, or name one in SLUICE_CHROMIUM")
}

// running has a value for each test that has its turn. The tests mostly wait for the page's next
// refresh, so more can run than there are cores.
var running = make(chan struct{}, 5)

// needBrowser skips t if there is no browser, and otherwise runs it in its turn, beside a few other tests.
func needBrowser(t *testing.T) {
	needBrowserAtOnce(t)
	running <- struct{}{}
	t.Cleanup(func() { <-running })
}

// needBrowserAtOnce is needBrowser for a long test, which would be left running alone if it had a late turn.
func needBrowserAtOnce(t *testing.T) {
	if browser == nil {
		t.Skip("there is no Chromium; run scripts/need-chromium")
	}
	t.Parallel()
}

// A tab is a page that a test uses as a person would, with the mouse and the keys.
type tab struct {
	*rod.Page
	t *testing.T
}

// open shows url in a tab that acts as if it were in front. The test fails if a script throws,
// or if the page asks another origin for anything.
func open(t *testing.T, url string) tab {
	t.Helper()
	page, err := browser.Page(proto.TargetCreateTarget{Background: true})
	if err != nil {
		t.Fatal(err)
	}
	p := tab{page.WithPanic(func(err any) { t.Fatal(err) }), t}
	origin := strings.Join(strings.SplitN(url, "/", 4)[:3], "/") + "/"
	watched, stop := p.WithCancel()
	watch := watched.EachEvent(
		func(e *proto.RuntimeExceptionThrown) {
			t.Errorf("the page threw: %s", e.ExceptionDetails.Exception.Description)
		},
		func(e *proto.NetworkRequestWillBeSent) {
			if !strings.HasPrefix(e.Request.URL, origin) && !strings.HasPrefix(e.Request.URL, "data:") {
				t.Errorf("the page asked for %s", e.Request.URL)
			}
		})
	var watching sync.WaitGroup
	watching.Go(watch)
	t.Cleanup(func() {
		stop()
		watching.Wait()
		p.check(page.Close())
	})
	p.check(proto.EmulationSetFocusEmulationEnabled{Enabled: true}.Call(p))
	p.MustSetViewport(1200, 900, 1, false).MustNavigate(url).MustWaitLoad()
	return p
}

func (p tab) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// await polls until done reports true. Its text says what it saw, for a failure.
func (p tab) await(done func() (text string, ok bool)) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if text, ok := done(); ok {
			return
		} else if time.Now().After(deadline) {
			p.t.Fatal(text)
		}
	}
}

// text returns what can be read in the first match of selector, or "" if that is not shown.
func (p tab) text(selector string) string {
	return p.MustEval(`(s) => { const e = document.querySelector(s); return e?.checkVisibility() ? (e.matches("input") ? e.value : e.innerText) : "" }`, selector).Str()
}

// sees waits until the first match of selector shows want.
func (p tab) sees(selector, want string) {
	p.t.Helper()
	p.await(func() (string, bool) {
		got := p.text(selector)
		return fmt.Sprintf("%s shows %q, without %q", selector, got, want), strings.Contains(got, want)
	})
}

// seesNothing waits until selector shows no text.
func (p tab) seesNothing(selector string) {
	p.t.Helper()
	p.await(func() (string, bool) {
		got := p.text(selector)
		return fmt.Sprintf("%s still shows %q", selector, got), got == ""
	})
}

// middle waits until selector is shown and enabled, and returns its middle, in view.
func (p tab) middle(selector string) (at proto.Point) {
	p.t.Helper()
	p.await(func() (string, bool) {
		found := p.MustEval(`(s) => {
			const e = document.querySelector(s);
			if (!e?.checkVisibility() || e.matches(":disabled, [aria-disabled=true]")) return null;
			e.scrollIntoView({ block: "nearest" });
			const box = e.getBoundingClientRect();
			return { x: box.x + box.width / 2, y: box.y + box.height / 2 };
		}`, selector)
		at = proto.Point{X: found.Get("x").Num(), Y: found.Get("y").Num()}
		return selector + " cannot be used", !found.Nil()
	})
	return at
}

// click presses selector. A refresh may move it while the pointer is on its way, so a click that
// misses is kept from the page, and made again.
func (p tab) click(selector string) {
	p.t.Helper()
	p.await(func() (string, bool) {
		p.check(p.Mouse.MoveTo(p.middle(selector)))
		p.MustEval(`(s) => {
			window.hit = false;
			window.aim = new AbortController();
			addEventListener("click", (event) => {
				window.hit ||= Boolean(event.target.closest(s));
				if (window.hit) return;
				event.preventDefault();
				event.stopPropagation();
			}, { capture: true, signal: window.aim.signal });
		}`, selector)
		p.check(p.Mouse.Click(proto.InputMouseButtonLeft, 1))
		return "clicks miss " + selector, p.MustEval(`() => (window.aim.abort(), window.hit)`).Bool()
	})
}

// clickAgain is the second click of a double-click, wherever the pointer is.
func (p tab) clickAgain() { p.check(p.Mouse.Click(proto.InputMouseButtonLeft, 2)) }

// fill types text over what a field holds.
func (p tab) fill(selector, text string) {
	p.t.Helper()
	p.click(selector)
	p.MustEval(`(s) => document.querySelector(s).select()`, selector)
	p.MustInsertText(text)
}

func (p tab) choose(selector, option string) {
	p.t.Helper()
	p.middle(selector)
	p.MustElement(selector).MustSelect(option)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
