package browsertest

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/admin"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/redistest"
)

var (
	perUser = core.Rule{Name: "api", Limit: core.SlidingWindow(3, time.Hour), Key: core.ByUser()}
	perIP   = core.Rule{Name: "site", Limit: core.SlidingWindow(3, time.Hour)}
)

func user(name string) *core.Request { return &core.Request{User: name} }

func address(ip string) *core.Request { return &core.Request{IP: netip.MustParseAddr(ip)} }

// A replica is a limiter with a gate for each rule, and its admin page on a loopback port.
type replica struct {
	*core.Limiter
	t     *testing.T
	url   string
	gates map[string]*core.Gate
	log   *logtest.Buffer
}

// start returns a replica, whose operator is called "on-call".
func start(t *testing.T, config core.Config, rules ...core.Rule) *replica {
	t.Helper()
	r := &replica{t: t, gates: map[string]*core.Gate{}, log: new(logtest.Buffer)}
	config.Logger = slog.New(slog.NewTextHandler(r.log, nil))
	var err error
	if r.Limiter, err = core.New(config); err != nil {
		t.Fatal(err)
	}
	for _, rule := range rules {
		if r.gates[rule.Name], err = r.Gate(rule); err != nil {
			t.Fatal(err)
		}
	}
	page, err := admin.New(r.Limiter, admin.Config{Authorize: func(*http.Request, http.Header) (string, bool) { return "on-call", true }})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(page)
	t.Cleanup(server.Close)
	r.url = server.URL + "/admin/"
	return r
}

func on(t *testing.T, server *redistest.Server) core.Config {
	// A busy machine must not look like an outage.
	shared := redisstore.New(server.Client(t), redisstore.Config{Timeout: 5 * time.Second})
	t.Cleanup(func() { _ = shared.Close() })
	return core.Config{Store: shared}
}

// send returns how many of n requests the rule allows.
func (r *replica) send(rule string, req *core.Request, n int) (allowed int) {
	for range n {
		pass, _ := r.gates[rule].Enter(r.t.Context(), req)
		if pass.Done(http.StatusOK); pass.Allowed {
			allowed++
		}
	}
	return allowed
}

func (r *replica) usage(rule string, req *core.Request) core.Usage {
	r.t.Helper()
	usage, err := r.Peek(r.t.Context(), rule, req)
	if err != nil {
		r.t.Fatal(err)
	}
	return usage
}

// open shows the replica's page, once that has its first figures.
func (r *replica) open() tab {
	r.t.Helper()
	p := open(r.t, r.url)
	p.sees("#live", "Updated")
	return p
}

// lookUp types text as a part of the chosen rule's key, and presses Look up.
func (p tab) lookUp(part, text string) {
	p.t.Helper()
	p.fill(`[data-part="`+part+`"]`, text)
	p.click("#find button")
}
