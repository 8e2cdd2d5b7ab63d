package redisstore_test

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
)

// The fixture is a promise to data in users' servers. Lines may be added to it;
// a change to one needs a new format number.
const fixtureFile = "testdata/format1.txt"

// A sample is a rule, and what its key has used after the sample's requests.
type sample struct {
	rule     core.Rule
	requests int
	used     int64
	banned   bool
}

func samples(t *testing.T) []sample {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	dear := perUser("sliced", core.SlidingWindow(10_000, time.Hour))
	dear.Cost = func(*core.Request) int64 { return 300 }
	ban := perUser("ban", core.FixedWindow(2, time.Minute))
	ban.Ban, ban.BanMax = time.Hour, 4*time.Hour
	login := perUser("login", core.SlidingWindow(2, time.Minute))
	login.Ban, login.Refund = time.Hour, core.Succeeded
	all := []sample{
		{perUser("sliding", core.SlidingWindow(10, time.Hour)), 3, 3, false},
		{dear, 3, 900, false},
		{perUser("bucket", core.TokenBucket(10, time.Hour)), 3, 3, false},
		{perUser("warming", core.TokenBucket(10, time.Hour).WarmUp(time.Hour)), 1, 3, false},
		{perUser("leaky", core.LeakyBucket(10, time.Hour)), 1, 1, false},
		{perUser("fixed", core.FixedWindow(10, time.Hour)), 3, 3, false},
		{perUser("daily", core.Calendar(10, core.Day, paris)), 3, 3, false},
		{perUser("monthly", core.Calendar(10, core.Month, time.UTC)), 3, 3, false},
		{perUser("a cooldown", core.Cooldown(90*time.Second)), 1, 1, false},
		{ban, 3, 2, true},
		{login, 2, 2, true},
	}
	for _, key := range []core.Key{
		core.ByIP(), core.Global(), core.ByRoute(), core.ByEvent(), core.ByConnection(), core.ByHeader("X-Key"),
		core.ByBearer(), core.ByCookie("id"), core.ByQuery("q"), core.ByParam("id"), core.ByJSON("email"), core.ByBody(),
		core.IgnoreCase(core.ByJSON("email")), core.Join(core.ByIP(), core.ByUser()),
		core.FirstOf(core.ByHeader("X-Absent"), core.ByUser()), core.KeyFunc(func(*core.Request) string { return "custom" }),
	} {
		all = append(all, sample{core.Rule{Name: fmt.Sprint("key", len(all)), Limit: core.Cooldown(time.Hour), Key: key}, 1, 1, false})
	}
	return all
}

func sampleRequest() *core.Request {
	req := httptest.NewRequest(http.MethodPost, "/u/7?q=text", strings.NewReader(`{"email":"A@example.com"}`))
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "X-Key": {"key"}, "Authorization": {"Bearer token"}, "Cookie": {"id=cookie"},
	}
	return &core.Request{HTTP: req, User: "u42", Event: "chat", Connection: "c1", Source: userRoute{}}
}

// dump lists each key, its expiry in Unix seconds and its value.
func dump(t *testing.T, w *wire) (lines []string) {
	for _, key := range w.keys() {
		// PEXPIRETIME is not in Redis 6.2.
		reply, err := w.admin.Eval(t.Context(), `local t = redis.call('TIME')
			return {redis.call('PTTL', KEYS[1]), t[1] * 1000 + t[2] / 1000}`, []string{key}).Int64Slice()
		if err != nil {
			t.Fatal(err)
		}
		expiry := time.UnixMilli(reply[0] + reply[1]).Round(time.Second).Unix()
		lines = append(lines, fmt.Sprintf("%s %d %x", key, expiry, w.Get(t.Context(), key).Val()))
	}
	slices.Sort(lines)
	return lines
}

func fixture(t *testing.T) []string {
	text, err := os.ReadFile(fixtureFile)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r", "")), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "#") })
}

func TestFormat1IsWritten(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		all := samples(t)
		for round := range 3 {
			for _, s := range all {
				if round < s.requests {
					newReplica(t, w.Client, impatient, s.rule).ask(sampleRequest()).Done(401)
				}
			}
			time.Sleep(time.Second)
		}
		ipv6 := sampleRequest()
		ipv6.HTTP.RemoteAddr = "[2001:db8::1]:443"
		newReplica(t, w.Client, impatient, core.Rule{Name: "ipv6", Limit: core.Cooldown(time.Hour)}).ask(ipv6)
		newReplica(t, w.Client, redisstore.Config{Prefix: "shop", Secret: []byte("secret")}, all[0].rule).ask(sampleRequest())

		// A gate names its slots at random, and charges bandwidth as bytes pass.
		var digest store.Digest
		r := newReplica(t, w.Client, impatient, perUser("slots", core.Concurrency(5)))
		r.limiter.Observe(func(d core.Decision) { digest = store.Digest(d.Key) })
		r.ask(sampleRequest()).Done(200)
		slots := hourly("slots", strategy.Concurrency, 5)
		for id := range int64(2) {
			_, err := apply(t.Context(), r.store, store.Op{Op: strategy.Op{Cost: 1, Receipt: 0xabcdef + id}, Counter: slots, Key: digest})
			want(t, "error", err, nil)
		}
		for name, limit := range map[string]core.Limit{"down": core.Bandwidth(1000, time.Second), "up": core.Bandwidth(1000, time.Second).Upload()} {
			r := newReplica(t, w.Client, impatient, perUser(name, limit))
			want(t, "Ban", r.limiter.Ban(t.Context(), name, sampleRequest(), time.Hour), nil)
		}

		if got := dump(t, w); !slices.Equal(got, fixture(t)) {
			t.Errorf("Redis differs from %s, and holds:\n%s", fixtureFile, strings.Join(got, "\n"))
		}
	})
}

func TestFormat1IsRead(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		for _, line := range fixture(t) {
			fields := strings.Fields(line)
			expiry, _ := strconv.Atoi(fields[1])
			value, _ := hex.DecodeString(fields[2])
			want(t, "SET", w.Do(t.Context(), "set", fields[0], value).Err(), nil)
			want(t, "EXPIREAT", w.Do(t.Context(), "expireat", fields[0], expiry).Err(), nil)
		}
		time.Sleep(3 * time.Second)
		for _, s := range append(samples(t), sample{rule: perUser("slots", core.Concurrency(5)), used: 2}) {
			usage, err := newReplica(t, w.Client, impatient, s.rule).limiter.Peek(t.Context(), s.rule.Name, sampleRequest())
			want(t, "error", err, nil)
			want(t, s.rule.Name+" used", usage.Used, s.used)
			want(t, s.rule.Name+" banned", !usage.BannedUntil.IsZero(), s.banned)
		}
	})
}
