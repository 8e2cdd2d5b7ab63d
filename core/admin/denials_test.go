package admin

import (
	"fmt"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

func TestDenyingAUserWarnsIfThereAreNone(t *testing.T) {
	const acme = `{"entry": "user:acme"}`
	perIP := core.Rule{Name: "site", Limit: perUser.Limit}
	r := start(t, core.Config{}, perIP)
	r.send(&core.Request{IP: ada.IP}, 1)
	contains(t, r.change("deny", acme).Warning, "may deny nobody")
	contains(t, r.log.String(), "may deny nobody")
	equal(t, "for an address", r.change("deny", `{"entry": "203.0.113.9"}`).Warning, "")
	equal(t, "for lifting", r.change("undeny", acme).Warning, "")
	r.send(ada, 1)
	equal(t, "once a request has had a user", r.change("deny", acme).Warning, "")

	r = start(t, core.Config{User: func(*core.Request) string { return "" }}, perIP)
	equal(t, "with Config.User", r.change("deny", acme).Warning, "")
}

func TestOwnCopyIsListedOnlyIfAskedFor(t *testing.T) {
	server := redistest.Start(t)
	shared := redisstore.New(server.Client(t), redisstore.Config{Timeout: 5 * time.Second})
	defer func() { _ = shared.Close() }()
	limiter, err := core.New(core.Config{Store: shared, Logger: slog.New(slog.DiscardHandler)})
	equal(t, "making the limiter", err, nil)
	r := replica{t: t}
	r.Handler, err = New(limiter, Config{Authorize: BasicAuth("kim", "secret")})
	equal(t, "making the handler", err, nil)
	r.change("deny", `{"entry": "192.0.2.9"}`)
	equal(t, "a copy while the store answers", r.overrides("fallback=true").LocalCopy, false)

	server.Kill()
	equal(t, "status", r.call(http.MethodGet, "/api/overrides", "").Code, http.StatusServiceUnavailable)
	list := r.overrides("fallback=true")
	equal(t, "the copy", fmt.Sprint(list.LocalCopy, list.Total), "true 1")
}

func TestDenialTakesOnePart(t *testing.T) {
	r := start(t, core.Config{}, core.Rule{Name: "api", Limit: perUser.Limit, Key: core.ShownAs("org", core.ByHeader("Org"))})
	for _, entry := range []string{"user:ada ip=192.0.2.9", "user=ada ip=192.0.2.9", "192.0.2.9 user=ada", "user:ada\torg=acme", "user:ada route=/x"} {
		contains(t, r.fails(http.StatusBadRequest, "deny", fmt.Sprintf(`{"entry": %q}`, entry)), "has several parts")
	}
	equal(t, "overrides", r.overrides("").Total, 0)
	for _, name := range []string{"Ada Lovelace", "CN=Ada, OU=Staff"} {
		r.change("deny", fmt.Sprintf(`{"entry": "user:%s"}`, name))
		equal(t, "allowed for "+name, r.send(&core.Request{IP: ada.IP, User: name}, 1), 0)
	}

	equal(t, "denying in Go", r.limiter.Deny(t.Context(), "user:ada ip=192.0.2.9", 0), nil)
	r.change("undeny", `{"entry": "user:ada ip=192.0.2.9"}`)
}
