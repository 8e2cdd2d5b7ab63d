package core_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/logtest"
	"github.com/sluice/sluice/internal/stores"
)

func TestShownAsKeepsTheCounts(t *testing.T) {
	org := core.KeyFunc(func(r *core.Request) string { return r.Connection })
	header, fields := core.ByHeader("X-Org"), core.FirstOf(core.ByJSON("org"), core.ByForm("org"))
	for _, c := range []struct {
		plain, shown core.Key
		text, client string
	}{
		{header, core.ShownAs("org", header), "shown_as(org, header:X-Org) [org] [header:X-Org]", "org=acme"},
		{org, core.ShownAs("org", core.ShownAs("inner", org)), "shown_as(org, shown_as(inner, func)) [org] [func]", "org=acme"},
		{core.ByUser(), core.ShownAs("org", core.ByUser()), "shown_as(org, user) [org] [user]", "org=acme"},
		{core.IgnoreCase(header), core.IgnoreCase(core.ShownAs("org", header)), "ignore_case(shown_as(org, header:X-Org)) [org] [header:X-Org]", "org=acme"},
		{fields, core.ShownAs("org", fields), "shown_as(org, first_of(json:org, form:org)) [org] [json:org form:org]", "org=acme"},
		{core.Join(org, org), core.Join(org, core.ShownAs("org", org)), "join(func, shown_as(org, func)) [func org] [func func:2]", "func=#822b33ad87c148a0 org=acme"},
	} {
		equal(t, "the key", fmt.Sprint(c.shown, c.shown.Parts(), c.shown.Sources()), c.text)
		stores.Each(t, func(t *testing.T, open stores.Opener) {
			request := func() *core.Request {
				r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("org=acme"))
				r.Header = http.Header{"X-Org": {"acme"}, "Content-Type": {"application/x-www-form-urlencoded"}}
				return &core.Request{HTTP: r, User: "acme", Connection: "acme"}
			}
			var log logtest.Buffer
			rule := core.Rule{Name: "api", Limit: core.FixedWindow(2, day), Key: c.plain}
			newDoor(t, core.Config{Store: open()}, rule).allows(request(), 1)
			rule.Key = c.shown
			d := newDoor(t, core.Config{Store: open(), Logger: slog.New(slog.NewTextHandler(&log, nil))}, rule)
			d.allows(request(), 0)
			d.refuses(request(), core.ReasonLimit, day)
			if !strings.Contains(log.String(), `client="`+c.client+`"`) {
				t.Errorf("the log does not show %s: %s", c.client, &log)
			}

			named := &core.Request{Parts: map[string]string{"org": "acme", "func": "acme"}}
			usage := d.peek("api", named)
			equal(t, "client", usage.Client, c.client)
			equal(t, "used", usage.Used, 2)
			d.must(d.Limiter().SetLimit(t.Context(), "api", named, core.FixedWindow(5, day), 0))
			d.allows(request(), 2)
			overrides, err := d.Limiter().Overrides(t.Context())
			d.must(err)
			equal(t, "the override's client", overrides[0].Client, c.client)
		})
	}
}

func TestAMissingShownPartIsTheIP(t *testing.T) {
	d := newDoor(t, core.Config{}, core.Rule{Name: "api", Limit: core.FixedWindow(2, day), Key: core.ShownAs("org", core.ByHeader("X-Org"))})
	equal(t, "client", d.peek("api", client).Client, "ip=192.0.2.9")
}
