package browsertest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-rod/rod/lib/input"

	"github.com/sluice/sluice/internal/redistest"
)

// balance returns the address of a page that the replicas serve in turn, and signs the operator in.
func balance(t *testing.T, replicas ...example) string {
	var turn atomic.Int64
	server := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(replicas[turn.Add(1)%int64(len(replicas))].url)
		r.SetURL(target)
		r.Out.SetBasicAuth("admin", "password")
	}})
	t.Cleanup(server.Close)
	return server.URL + "/admin/"
}

// ask sends a tenant's request to the paid API, and returns the answer's status and body.
func (e example) ask(t *testing.T, org, request string) string {
	t.Helper()
	method, path, _ := strings.Cut(request, " /")
	r, err := http.NewRequestWithContext(t.Context(), method, e.url+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	r.Header.Set("X-Org", org)
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return fmt.Sprint(answer.StatusCode, " units left: ", answer.Header.Get("X-Units-Remaining"), ". ", string(body))
}

// The tenants stick to one replica, and the operator has the other's page.
func TestThePaidAPIOnTwoReplicas(t *testing.T) {
	needBrowser(t)
	program := build(t, "saas")
	flags := []string{"-redis", redistest.Start(t).URL(), "-db", filepath.Join(t.TempDir(), "saas.db"), "-password", "password"}
	serving, other := run(t, program, flags...), run(t, program, flags...)
	next := func(after, want string) {
		t.Helper()
		time.Sleep(time.Second) // A change reaches every replica within this time.
		if got := serving.ask(t, "acme", "GET /issues"); !strings.Contains(got, want) {
			t.Fatalf("acme's next request after %s: got %q, want %q", after, got, want)
		}
	}
	for _, rows := range []string{"5000", "4000"} {
		serving.ask(t, "acme", "POST /exports?rows="+rows)
	}
	serving.ask(t, "globex", "POST /exports?rows=5000")

	p := open(t, balance(t, other))
	p.sees("#nearest li", "org=acme\n90%")
	p.sees("#health .scope", "2 replicas")
	p.seesNothing("#nameless")
	p.click("#nearest li button")
	p.sees("#key-usage", "9,000 of 10,000 used")
	p.fill("#key-new-limit", "9001")
	p.click("#key-override button")
	p.sees("#outcome", "Gave org=acme 9001 per month")
	next("a new limit", "200 units left: 0.")
	next("the last unit", `"rule":"monthly"`)

	p.sees("#refused li", "org=acme")
	p.click("#refused li button")
	p.sees("#key-usage", "9,001 of 9,001 used")
	p.click("#clear")
	p.sees("#outcome", "Cleared any limit set for org=acme")
	next("Clear", "200 units left: 998.")
	p.click("#reset")
	p.sees("#outcome", "Reset org=acme")
	next("Reset", "200 units left: 9999.")
	p.click("#ban")
	p.sees("#outcome", "Banned org=acme")
	next("Ban", "banned")

	// A new replica has met nobody.
	late := run(t, program, flags...)
	p.click("#pause")
	p = open(t, balance(t, late))
	p.fill("#match", "ACME")
	p.check(p.Keyboard.Type(input.Enter))
	p.sees("#overrides li", "org=acme")
	p.click(`#overrides button[aria-label="Unban org=acme"]`)
	p.sees("#overrides .outcome", "Unbanned org=acme")
	next("Unban", "200 units left: 9998.")
	p.fill("#match", "127.")
	p.check(p.Keyboard.Type(input.Enter))
	p.fill("#entry", "127.0.0.1")
	p.click("#deny button")
	p.sees("#deny-outcome", "Denied 127.0.0.1")
	next("Deny", "403")
	p.click(`#overrides button[aria-label="Lift 127.0.0.1"]`)
	p.sees("#overrides .outcome", "Lifted")
	next("Lift", "200 units left: 9997.")

	// Behind a load balancer, every answer has the same clients.
	for range 61 {
		other.ask(t, "", "GET /issues")
	}
	p.click("#pause")
	p = open(t, balance(t, serving, other))
	p.sees("#refused ul", "org=acme")
	p.sees("#refused ul", "hourly")
	for range 2 {
		updated := p.text("#live")
		p.await(func() (string, bool) { return "the page is not refreshed", p.text("#live") != updated })
	}
	p.seesNothing("#roaming")
	equal(t, "a signal to shut down", other.Process.Signal(os.Interrupt), nil)
	p.click("#pause")
	p = open(t, balance(t, late))
	p.sees("#health .scope", "2 replicas")
	p.sees("#refused ul", "org=acme")
	equal(t, "the closed replica's client is listed", strings.Contains(p.text("#refused ul"), "hourly"), false)
}

func TestOneReplicaAloneAndNoSecret(t *testing.T) {
	needBrowser(t)
	server := redistest.Start(t)
	here, there := start(t, on(t, server), perUser), start(t, on(t, server), perUser)
	here.send("api", user("ada"), 4)
	there.send("api", user("eve"), 5)

	p := here.open()
	p.sees("#refused li", "#")
	p.sees("#nameless", "give every replica's store the same Secret")
	p.sees("#replicas ul", "idle")
	p.click("#refused li button")
	p.click("#reset")
	p.sees("#outcome", "Reset #")
	equal(t, "allowed after a reset", here.send("api", user("eve"), 3), 3)

	p.choose("#shown", p.text("#replica"))
	p.sees("#health .scope", p.text("#replica")+" only")
	p.sees("#refused li", "user=ada")
	equal(t, "rows of one replica", len(p.MustElements("#refused li")), 1)
}
