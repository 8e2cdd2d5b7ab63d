package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
)

func TestChatKeepsARefusedMessage(t *testing.T) {
	needBrowser(t)
	p := open(t, run(t, "chat").url)
	p.sees("#log", "You are guest 1")
	// Five are allowed in ten seconds, but a slow machine may take longer over them.
	var text string
	for i := 1; !strings.Contains(p.text("#log"), "too fast"); i++ {
		text = fmt.Sprint("message ", i)
		p.MustInsertText(text)
		p.check(p.Keyboard.Type(input.Enter))
		p.await(func() (string, bool) {
			log := p.text("#log")
			return "no answer in " + log, i < 30 && (strings.HasSuffix(log, text) || strings.Contains(log, "too fast"))
		})
	}
	equal(t, "the field", p.text("#text"), text)
	waits := p.MustEval(`() => document.getElementById("send").disabled === (document.getElementById("countdown").textContent !== "")`)
	equal(t, "Send waits for the countdown", waits.Bool(), true)

	p.click("#send") // once it is enabled
	p.sees("#log", "guest 1: "+text)
	equal(t, "refusals", strings.Count(p.text("#log"), "too fast"), 1)
	equal(t, "the field afterwards", p.text("#text"), "")
}

func TestChatShowsWhyItWasClosed(t *testing.T) {
	needBrowser(t)
	p := open(t, run(t, "chat").url)
	p.sees("#log", "You are guest 1")
	p.MustEval(`() => {
		for (let i = 1; i <= 20; i++) {
			document.getElementById("text").value = "message " + i;
			document.getElementById("form").requestSubmit();
		}
	}`)
	p.sees("#log", "Closed with code 1008: too many refused events")
	equal(t, "the field", p.text("#text"), "message 6")
	p.click("#reconnect")
	p.sees("#log", "You are guest 2")
	p.MustInsertText("another")
	equal(t, "the field after typing", p.text("#text"), "another")
}
