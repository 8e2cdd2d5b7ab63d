package core_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
)

// request makes a request from "TARGET", with an optional "\nName: value" and "\n\nBODY".
func request(text string) *core.Request {
	head, content, _ := strings.Cut(text, "\n\n")
	target, field, _ := strings.Cut(head, "\n")
	r := httptest.NewRequest(http.MethodPost, target, strings.NewReader(content))
	name, value, _ := strings.Cut(field, ": ")
	r.Header.Set(name, value)
	return &core.Request{HTTP: r}
}

func TestKeys(t *testing.T) {
	query := func(name string) core.Key {
		return core.KeyFunc(func(r *core.Request) string { return r.HTTP.FormValue(name) })
	}
	const form, json = "/\nContent-Type: application/x-www-form-urlencoded\n\n", "/\nContent-Type: application/json\n\n"
	for _, c := range []struct {
		key                core.Key
		first, same, other string
	}{
		{core.ByHeader("x-key"), "/\nX-Key: a", "/b\nx-key: a", "/\nX-Key: A"},
		{core.ByHeader("host"), "http://a.example/", "http://A.example/", "http://b.example/"},
		{core.ByBearer(), "/\nAuthorization: Bearer a", "/\nAuthorization: bEARER   a", "/\nAuthorization: Bearera"},
		{core.ByCookie("s"), "/\nCookie: s=a", "/\nCookie: x=1; s=\"a\"", "/\nCookie: s=b"},
		{core.ByQuery("k"), "/?k=a", "/?%6b=%61&k=a", "/?k=b"},
		{core.ByForm("k"), form + "k=a", "/?k=a", form + "k=b"},
		{core.ByJSON("k"), json + `{"k":"a"}`, json + `{"K": "\u0061"}`, json + `{"k":"b"}`},
		{core.ByBody(), "/\n\na", "/b\n\na", "/\n\na "},
		{core.IgnoreCase(core.ByQuery("k")), "/?k=ΟΔΟΣ", "/?k=+οδος+", "/?k=οδο"},
		{core.IgnoreCase(core.ByQuery("k")), "/?k=+", "/", "/?k=a"},
		{core.Join(core.ByQuery("a"), core.ByQuery("b")), "/?a=x&b=yz", "/?b=yz&a=x", "/?a=xy&b=z"},
		{core.FirstOf(core.ByQuery("a"), core.ByQuery("b")), "/?a=x", "/?a=x&b=y", "/?b=x"},
		{core.FirstOf(query("a"), query("b")), "/?a=x", "/?a=x&b=y", "/?b=x"},
		{core.FirstOf(core.Join(core.ByQuery("a"), core.ByQuery("b")), core.ByQuery("c")), "/?c=1", "/?a=1&c=1", "/?a=1&b=1&c=1"},
		{core.ByQuery("k"), "/", "/?k=", "/?k=192.0.2.1"}, // text is never taken for the IP that stands in
	} {
		d := newDoor(t, core.Config{}, core.Rule{Name: "r", Limit: core.Cooldown(day), Key: c.key})
		got := fmt.Sprintf("%t %s %t", d.enter(request(c.first)).Allowed, d.enter(request(c.same)).Reason, d.enter(request(c.other)).Allowed)
		equal(t, fmt.Sprintf("%v on %q", c.key, c.first), got, "true limit true")
	}
}

func TestUnlistedEventsShareACounter(t *testing.T) {
	d := newDoor(t, core.Config{},
		core.Rule{Name: "each", Limit: core.Cooldown(day), Key: core.Join(core.ByConnection(), core.ByEvent())},
		core.Rule{Name: "known", Limit: core.Unlimited(), Events: []string{"a", "b"}},
	)
	var got []bool
	for _, event := range []string{"a", "b", "x", "y", ""} {
		got = append(got, d.enter(&core.Request{Connection: "1", Event: event}).Allowed)
	}
	equal(t, "allowed", fmt.Sprint(got), "[true true true false false]")
	d.allows(&core.Request{Connection: "2", Event: "a"}, 0)
}

func TestBodyErrorRefusesForAnyCallback(t *testing.T) {
	size := func(r *core.Request) int64 {
		data, _ := r.Body()
		return int64(len(data))
	}
	for _, rule := range []core.Rule{{Cost: size}, {When: func(r *core.Request) bool { return size(r) > 0 }}} {
		rule.Name, rule.Limit = "r", core.FixedWindow(100, day)
		pass := newDoor(t, core.Config{MaxBody: 4}, rule).refuses(request("/\n\n12345"), core.ReasonBadRequest, 0)
		equal(t, "refusal", fmt.Sprint(pass.Status, " ", pass.Message), "413 The request cannot be counted: the body is larger than 4 bytes.")
	}
}

func TestDescriptions(t *testing.T) {
	key := core.Join(core.ByIP(), core.IgnoreCase(core.ByJSON("email")), core.FirstOf(core.ByUser(), core.ByIP()))
	equal(t, "key", key.String(), "join(ip, ignore_case(json:email), first_of(user, ip))")
	equal(t, "parts", fmt.Sprint(key.Parts()), "[ip json:email user]")
	equal(t, "limit", core.Concurrency(2).Queue(3).DropOldest().String(), "2 in flight (concurrency, queue 3, drop oldest)")
	equal(t, "comparable", core.TokenBucket(1, day).Burst(2), core.TokenBucket(1, day).Burst(2))
}

func TestRouteGivenAsAPart(t *testing.T) {
	d := newDoor(t, core.Config{}, core.Rule{Name: "r", Limit: core.Cooldown(day), Key: core.ByRoute()})
	d.allows(&core.Request{Parts: map[string]string{"route": "/users"}}, 0)
	equal(t, "used, with a final slash", d.peek("r", &core.Request{Parts: map[string]string{"route": "/users/"}}).Used, 1)
}
