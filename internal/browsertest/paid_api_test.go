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

// A paidAPI is the example on one Redis. Its tenants stick to the serving replica, and the operator has the other's page.
type paidAPI struct {
	t              *testing.T
	flags          []string
	serving, other example
}

func startPaidAPI(t *testing.T) *paidAPI {
	needBrowserAtOnce(t)
	// A busy machine must not look like an outage.
	redis := redistest.Start(t).URL() + "?read_timeout=5s"
	flags := []string{"-redis", redis, "-db", filepath.Join(t.TempDir(), "saas.db"), "-password", "password"}
	return &paidAPI{t, flags, run(t, "saas", flags...), run(t, "saas", flags...)}
}

// next checks the answer to acme's first request after a change.
func (a *paidAPI) next(after, want string) {
	a.t.Helper()
	time.Sleep(time.Second) // A change reaches every replica within this time.
	if got := a.serving.ask(a.t, "acme", "GET /issues"); !strings.Contains(got, want) {
		a.t.Fatalf("acme's next request after %s: got %q, want %q", after, got, want)
	}
}

func TestPaidAPIFollowsTheCardOfAListedTenant(t *testing.T) {
	a := startPaidAPI(t)
	for _, rows := range []string{"5000", "4000"} {
		a.serving.ask(t, "acme", "POST /exports?rows="+rows)
	}
	a.serving.ask(t, "globex", "POST /exports?rows=5000")

	p := open(t, balance(t, a.other))
	p.sees("#nearest li", "org=acme\n90%")
	p.sees("#health .scope", "2 replicas")
	p.seesNothing("#nameless")
	p.click("#nearest li button")
	p.sees("#key-usage", "9,000 of 10,000 used")
	p.fill("#key-new-limit", "9001")
	p.click("#key-override button")
	p.sees("#outcome", "Gave org=acme 9001 per month")
	a.next("a new limit", "200 units left: 0.")
	equal(t, "refused after the last unit", strings.Contains(a.serving.ask(t, "acme", "GET /issues"), `"rule":"monthly"`), true)
	for sent := 0; !strings.Contains(a.other.ask(t, "", "GET /issues"), `"rule":"hourly"`); sent++ {
		if sent > 2*60 { // The hour may end meanwhile.
			t.Fatal("the other replica does not refuse an anonymous client")
		}
	}

	p.click(`#refused li[data-id*=monthly] button`)
	p.sees("#key-client", "org=acme")
	p.sees("#key-usage", "9,001 of 9,001 used")
	p.click("#clear")
	p.sees("#outcome", "Cleared any limit set for org=acme")
	a.next("Clear", "200 units left: 998.")
	p.click("#reset")
	p.sees("#outcome", "Reset org=acme")
	a.next("Reset", "200 units left: 9999.")
	p.click("#ban")
	p.sees("#outcome", "Banned org=acme")
	a.next("Ban", "banned")
	p.click("#unban")
	p.sees("#outcome", "Unbanned org=acme")
	a.next("Unban", "200 units left: 9998.")

	// Behind a load balancer, every answer has the same clients.
	p.click("#pause")
	p = open(t, balance(t, a.serving, a.other))
	p.sees("#refused ul", "org=acme")
	p.sees("#refused ul", "hourly")
	p.refreshes(2)
	p.seesNothing("#roaming")

	equal(t, "a signal to shut down", a.other.Process.Signal(os.Interrupt), nil)
	p.click("#pause")
	p = open(t, balance(t, a.serving))
	p.sees("#health .scope", "This replica only")
	p.sees("#refused ul", "org=acme")
	equal(t, "the closed replica's client is listed", strings.Contains(p.text("#refused ul"), "hourly"), false)
}

func TestPaidAPIFollowsTheListOfOverrides(t *testing.T) {
	a := startPaidAPI(t)
	p := open(t, balance(t, a.other))
	p.sees("#live", "Updated")
	p.choose("#rule", "monthly")
	p.lookUp("org", "acme")
	p.sees("#key-usage", "0 of 10,000 used")
	p.fill("#key-new-limit", "500")
	p.choose("#key-span", "No end")
	p.click("#key-override button")
	p.sees("#outcome", "Gave org=acme 500 per month")
	a.next("a new limit", "200 units left: 499.")
	p.click("#ban")
	p.sees("#outcome", "Banned org=acme")
	a.next("Ban", "banned")

	// A new replica has met nobody, and yet finds the tenant by name.
	p.click("#pause")
	p = open(t, balance(t, run(t, "saas", a.flags...)))
	p.fill("#match", "ACME")
	p.check(p.Keyboard.Type(input.Enter))
	for _, step := range []struct{ button, message, answer string }{
		{"Unban", "Unbanned org=acme", "200 units left: 498."},
		{"Undo for", "Banned org=acme", "banned"},
		{"Unban", "Unbanned org=acme", "200 units left: 497."},
		{"Clear", "Cleared any limit set for org=acme", "200 units left: 9996."},
	} {
		p.click(`#overrides button[aria-label="` + step.button + ` org=acme"]`)
		p.sees("#overrides .outcome", step.message)
		a.next(step.button, step.answer)
	}
	p.click(`#overrides li[data-id*=limit] .undo`)
	p.sees("#overrides .outcome", "under monthly with no end")
	a.next("undoing Clear", "200 units left: 495.")
}

func TestPaidAPIFollowsDenialsAndAWholeRule(t *testing.T) {
	a := startPaidAPI(t)
	p := open(t, balance(t, a.other))
	p.sees("#live", "Updated")
	p.fill("#entry", "ip=127.0.0.1")
	p.click("#deny button")
	p.sees("#deny-outcome", "Denied 127.0.0.1 for 1h")
	a.next("Deny", "403")
	p.click(`#overrides [aria-label="Lift 127.0.0.1"]`)
	p.sees("#overrides .outcome", "Lifted the denial of 127.0.0.1")
	a.next("Lift", "200 units left: 9999.")

	p.fill("#entry", "127.0.0.7/24")
	p.click("#deny button")
	p.sees("#effect", "all 256 addresses in 127.0.0.0/24 will be refused at every gate for 1h")
	a.next("a question", "200 units left: 9998.")
	p.click("#proceed")
	p.sees("#deny-outcome", "Denied 127.0.0.0/24")
	a.next("denying a network", "403")
	p.click(`#overrides [aria-label="Lift 127.0.0.0/24"]`)
	p.sees("#effect", "will be let in again")
	p.click("#proceed")
	p.sees("#changes li", "Lifted the denial of 127.0.0.0/24")

	p.choose("#whole-rule", "points")
	p.fill("#whole-limit", "lots")
	p.click("#whole button")
	p.sees("#whole-outcome", `limit "lots"`)
	p.fill("#whole-limit", "0/1m")
	p.click("#whole button")
	p.sees("#effect", `Rule "points" will refuse all requests from every client for 1h.`)
	p.check(p.Keyboard.Type(input.Enter)) // on Cancel
	p.seesNothing("#effect")
	a.next("lifting the network, and Cancel", "200 units left: 9997.")
	p.click("#whole button")
	p.click("#proceed")
	p.sees("#rules", "Overridden: 0 per 1m")
	p.sees("#whole-outcome", "Gave every client 0 per 1m")
	a.next("stopping a rule's traffic", `"rule":"points"`)

	p.click(`#overrides [aria-label^="Clear "]`)
	p.sees("#effect", "The rule's own limit is 900 per 1m")
	p.click("#proceed")
	p.seesNothing("#rules .overridden")
	p.seesNothing("#whole-outcome")
	a.next("clearing the rule", "200 units left: 9996.")
}
