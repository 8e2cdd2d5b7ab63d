package policy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

func TestReloadKeepsCounts(t *testing.T) {
	for _, strategy := range []string{"sliding-window", "token-bucket", "fixed-window", "calendar\n    zone: Europe/Berlin"} {
		stores.Each(t, func(t *testing.T, store stores.Opener) {
			policy := func(limit string) string { return oneRule("limit: "+limit, "strategy: "+strategy) }
			f := open(t, policy("3/day"), Config{Limiter: core.Config{Store: store()}})
			f.expectAllowed(3, 4)
			check(t, f.Reload())
			f.expectAllowed(0, 1)
			f.write(policy("5 per 24h"))
			check(t, f.Reload())
			f.expectAllowed(2, 4)
			f.expectReloads(2, 0)
		})
	}
}

func TestReloadSwapsListsAndLogsTheRules(t *testing.T) {
	f := open(t, oneRule("limit: 1/1h"), Config{})
	f.expectLogged(1, `msg="sluice: policy loaded"`)
	f.expectLogged(1, `rule=a says="1 per 1h (sliding-window) for each IP; on every request"`)

	f.write("allow: 203.0.113.0/24\nrules: [{name: b, limit: 0}]")
	check(t, f.Reload())
	f.expectAllowed(3, 3)
	f.expectLogged(1, "rules=1 allow=1 deny=0")
	f.expectLogged(1, "rule=b")
	f.expectLogged(1, `level=WARN msg="sluice: rules removed"`)

	f.write("deny: 203.0.113.9\nrules: []")
	check(t, f.Reload())
	f.expectAllowed(0, 1)
}

func TestAFailedReloadChangesNothing(t *testing.T) {
	const good = "rules:\n  - name: a\n    strategy: token-bucket\n    limit: 1/1h\n    burst: 20\n"
	changed := "deny: 203.0.113.9\n" + oneRule("limit: 9/1h")
	for _, c := range [][2]string{
		{"", "the file is empty"},
		{"rules:\n", "rules has no value"},
		{good[:len(good)-2], ":5: the file looks half-written"},
		{changed + "  - name: b\n", `rule "b": it has no limit`},
		{changed + "    cost: size\n", "policy.Config.Costs"},
		{changed + "  - {name: other, limit: 2/s}\n", `:5: rule "other": name: another rule of this name`},
		{changed + "trusted_proxies: private\n", ":5: trusted_proxies has changed, and is read only at start-up"},
		{changed + "trusted_proxies: private\nclient_ip_header: Forwarded\n", "client_ip_header has changed"},
		{changed + "ipv6_prefix: 48\n", "ipv6_prefix has changed"},
		{changed + "max_body: 1kB\n", "max_body has changed"},
		{changed + "max_waiters: 5\n", "max_waiters has changed"},
		{changed + "headers: none\n", "headers has changed"},
	} {
		f := open(t, good, Config{})
		_, err := f.Gate().Limiter().Gate(core.Rule{Name: "other", Limit: core.Unlimited()})
		check(t, err)
		f.write(c[0])
		expectError(t, f.Reload(), c[1])
		expectError(t, f.Reload(), c[1])
		f.expectRules("a=1")
		f.expectAllowed(20, 21)
		f.expectReloads(0, 2)
		f.expectLogged(1, "the old rules stay in force")
	}
}

func TestNoCutOfAFileWithAnEndMarkerIsReloaded(t *testing.T) {
	for _, newline := range []string{"\n", "\r\n"} {
		policy := func(n int) string {
			return strings.ReplaceAll(fmt.Sprintf("rules:\n- {name: a, limit: %d/s}\n- {name: b, limit: %[1]d/s}\ndeny: 192.0.2.11\n...", n), "\n", newline)
		}
		f, next := open(t, policy(1)+newline, Config{}), policy(2)
		for size := range len(next) {
			if f.write(next[:size]); f.Reload() == nil {
				t.Fatalf("%q is reloaded", next[:size])
			}
		}
		f.expectRules("a=1 b=1")
		f.write(next)
		check(t, f.Reload())
		f.expectRules("a=2 b=2")
	}
}

func TestSettingsReachTheLimiter(t *testing.T) {
	f := open(t, "trusted_proxies: [192.0.2.1, private]\nclient_ip_header: x-real-ip\nrules: []\n",
		Config{Limiter: core.Config{TrustedProxies: []string{"192.0.2.2"}, ClientIPHeader: "X-Real-IP"}})
	for peer, want := range map[string]string{"192.0.2.1": "203.0.113.9", "192.0.2.2": "203.0.113.9", "192.0.2.3": "192.0.2.3"} {
		r := &http.Request{RemoteAddr: peer + ":1", Header: http.Header{"X-Real-Ip": {"203.0.113.9"}}}
		if got := f.Gate().Limiter().Identify(core.Request{HTTP: r}).IP; got.String() != want {
			t.Errorf("through %s the client is %v, want %s", peer, got, want)
		}
	}
	f.write("trusted_proxies: [Private, 192.0.2.1]\nclient_ip_header: X-REAL-IP\nrules: []\n")
	check(t, f.Reload()) // they are only spelled differently
}

func TestReloadSurvivesAChangeOfDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("limits.yaml", []byte("rules: []"), 0o600))
	f := openPath(t, "limits.yaml", Config{})
	t.Chdir(t.TempDir())
	check(t, f.Reload())
}

// Clients send requests over loopback while the file changes between two good
// policies and a bad one. Each request is answered, and exactly the quota is allowed.
func TestReloadUnderLoad(t *testing.T) {
	const clients, each, quota, perReload = 8, 250, 1500, 10
	rule := fmt.Sprintf("  - {name: quota, limit: %d/day, key: global}\n", quota)
	slots := fmt.Sprintf("  - {name: slots, strategy: concurrency, limit: %d, queue: 99}\n", clients)
	policies := []string{
		"rules:\n" + rule + slots,
		"deny: 192.0.2.1\nrules:\n" + slots + "  - {name: extra, limit: 1M/s}\n" + rule,
		"rules:\n  - name: quota\n",
	}
	stores.EachLive(t, func(t *testing.T, store stores.Opener) {
		f := open(t, policies[0], Config{Limiter: core.Config{Store: store()}})
		// A request cannot finish until the reloads have kept up with it.
		inFlight := make(chan struct{})
		var arrived, served, allowed, refused atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			signal := sync.OnceFunc(func() {
				if arrived.Add(1)%perReload == 0 {
					inFlight <- struct{}{}
				}
			})
			err := f.Gate().Do(r.Context(), &core.Request{HTTP: r}, func(context.Context) error {
				served.Add(1)
				signal()
				return nil
			})
			if signal(); err != nil {
				w.WriteHeader(http.StatusTooManyRequests)
			}
		}))
		defer server.Close()

		var load sync.WaitGroup
		for range clients {
			load.Go(func() {
				for range each {
					response, err := server.Client().Get(server.URL)
					if err != nil {
						t.Error(err)
						return
					}
					_, _ = io.Copy(io.Discard, response.Body)
					if response.Body.Close(); response.StatusCode == http.StatusOK {
						allowed.Add(1)
					} else {
						refused.Add(1)
					}
				}
			})
		}
		go func() { load.Wait(); close(inFlight) }()
		n := 0
		for range inFlight {
			n++
			f.write(policies[n%3])
			if err := f.Reload(); (err != nil) != (n%3 == 2) {
				t.Errorf("reload %d: %v", n, err)
			}
		}

		if allowed.Load() != quota || served.Load() != quota || refused.Load() != clients*each-quota {
			t.Errorf("%d served, %d allowed and %d refused of %d, with a quota of %d", served.Load(), allowed.Load(), refused.Load(), clients*each, quota)
		}
		f.expectReloads(133, 67)
		for _, rule := range f.Gate().Limiter().Stats().Rules {
			if rule.Slots != 0 {
				t.Errorf("rule %s still holds %d slots", rule.Rule.Name, rule.Slots)
			}
		}
	})
}
