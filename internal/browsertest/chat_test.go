package browsertest

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/go-rod/rod/lib/input"
)

// startChat builds the chat example and runs it, and returns its URL.
func startChat(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "chat")
	// With this binary's own flag, the packages are already in the build cache.
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	build := exec.Command("go", "build", "-C", "../..", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", program, "./examples/chat")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	chat := exec.CommandContext(t.Context(), program, "-addr", "127.0.0.1:0")
	out, err := chat.StdoutPipe()
	if err == nil {
		err = chat.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = chat.Wait() }) // the context has killed it
	line, _ := bufio.NewReader(out).ReadString('\n')
	url := regexp.MustCompile(`http://[\d.]+:\d+`).FindString(line)
	if url == "" {
		t.Fatalf("the chat gave no address: %q", line)
	}
	return url + "/"
}

func TestChatKeepsARefusedMessage(t *testing.T) {
	needBrowser(t)
	p := open(t, startChat(t))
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
