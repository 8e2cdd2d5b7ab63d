package core_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/core/strategy"
	"github.com/sluice/sluice/internal/bulk"
	"github.com/sluice/sluice/internal/redistest"
)

// A logbook is a gate, with the lines that its limiter has logged.
type logbook struct {
	door
	mu    sync.Mutex
	lines []string
}

func newLogbook(t *testing.T, config core.Config, rules ...core.Rule) *logbook {
	b := new(logbook)
	config.Logger = slog.New(slog.NewTextHandler(b, nil))
	b.door = newDoor(t, config, rules...)
	return b
}

func (b *logbook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, rest, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ") // drops the time
	b.lines = append(b.lines, rest)
	return len(line), nil
}

// take returns the lines since it was last called.
func (b *logbook) take() (lines []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines, b.lines = b.lines, nil
	return lines
}

// expect takes the lines, and checks that there is one for each pattern.
func (b *logbook) expect(patterns ...string) {
	b.t.Helper()
	lines := b.take()
	ok := len(lines) == len(patterns)
	for i := 0; ok && i < len(lines); i++ {
		ok = regexp.MustCompile(patterns[i]).MatchString(lines[i])
	}
	if !ok {
		b.t.Errorf("the log has\n\t%s\nwant\n\t%s", strings.Join(lines, "\n\t"), strings.Join(patterns, "\n\t"))
	}
}

var (
	hourly = core.Rule{Name: "hourly", Limit: core.FixedWindow(1, time.Hour)}
	shut   = core.Rule{Name: "shut", Limit: core.FixedWindow(0, time.Hour)}
)

func TestLogOfAMillionRefusals(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := newLogbook(t, core.Config{}, shut)
		refusals := bulk.Size(1_000_000, 40_000)
		for range 4 {
			var wg sync.WaitGroup
			for g := range 2 {
				wg.Go(func() {
					var r core.Request
					for i := range refusals / 8 {
						r.IP = netip.AddrFrom4([4]byte{byte(10 + g), byte(i >> 16), byte(i >> 8), byte(i)})
						_, _ = b.Enter(context.Background(), &r)
					}
				})
			}
			wg.Wait()
			time.Sleep(5 * time.Second)
		}
		b.enter(client)
		lines, total := b.take(), 0
		for _, line := range lines {
			var skipped int
			_, err := fmt.Sscanf(line[strings.LastIndex(line, " ")+1:], "skipped=%d", &skipped)
			b.must(err)
			total += 1 + skipped
		}
		equal(t, "lines in 20 seconds", len(lines), 3)
		equal(t, "refusals that they account for", total, refusals+1)
	})
}

func TestLogLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newLogbook(t, core.Config{Deny: []string{"user:mallory"}},
			core.Rule{Name: "api", Limit: core.Cooldown(time.Minute), Key: core.ByUser(), Events: []string{"call"}},
			core.Rule{Name: "trial", Limit: core.Cooldown(time.Minute), Key: core.Global(), Events: []string{"try"}, Shadow: true},
			core.Rule{Name: "slow", Limit: core.Concurrency(1), Events: []string{"work"}, Timeout: time.Second},
		)
		b.admitted(&core.Request{User: "ada\nlevel=ERROR", Event: "call"}, 5, 200)
		b.expect(`^level=INFO msg="sluice: refused" rule=api reason=limit client="user=ada\\nlevel=ERROR" event=call retry_after=1m0s skipped=0$`)

		// One rule's refusals do not hide another's.
		b.admitted(&core.Request{IP: client.IP, Event: "try"}, 5, 200)
		b.expect(`msg="sluice: would have refused" rule=trial reason=limit client=everyone ip=192.0.2.9 event=try `)
		b.admitted(&core.Request{User: "mallory", Event: strings.Repeat("x", 1<<20)}, 5, 200)
		b.expect(`msg="sluice: refused" rule="" reason=denied client="user=mallory" event=x{128} skipped=0$`)

		// Nor do its refusals hide its timeouts.
		work := &core.Request{IP: client.IP, Event: "work", Parts: map[string]string{"route": "/jobs/{id}"}}
		for range 3 {
			_ = b.Do(t.Context(), work, func(ctx context.Context) error {
				b.enter(work)
				<-ctx.Done()
				return nil
			})
		}
		b.expect(`msg="sluice: refused" rule=slow reason=busy`,
			`^level=INFO msg="sluice: timed out" rule=slow reason=timeout client="ip=192.0.2.9" ip=192.0.2.9 route=/jobs/{id} event=work skipped=0$`)
	})
}

func TestLogShowsSecretsOnlyAsDigests(t *testing.T) {
	const secret, form = "hunter2", "application/x-www-form-urlencoded"
	for _, c := range []struct {
		key               core.Key
		contentType, body string
		want              string
	}{
		{key: core.ByHeader("X-Key")}, {key: core.ByBearer()}, {key: core.ByCookie("id")},
		{key: core.ByQuery("q")}, {key: core.ByParam("token")},
		{key: core.KeyFunc(func(*core.Request) string { return secret })},
		{key: core.ByBody(), body: secret},
		{key: core.ByForm("email"), contentType: form, body: "email=" + secret},
		{key: core.Join(core.ByIP(), core.IgnoreCase(core.ByJSON("email"))), contentType: "application/json", body: `{"email": "hunter2"}`},
		{key: core.ByJSON("email"), contentType: "application/json", body: `{"email": hunter2`, want: `reason=bad_request client="ip=192.0.2.1"`},
	} {
		t.Run(c.key.String(), func(t *testing.T) {
			r := httptest.NewRequest(http.MethodPost, "/reset/"+secret+"?q="+secret, strings.NewReader(c.body))
			r.Header = http.Header{"X-Key": {secret}, "Authorization": {"Bearer " + secret}, "Cookie": {"id=" + secret}, "Content-Type": {c.contentType}}
			r.SetPathValue("token", secret)
			b := newLogbook(t, core.Config{}, core.Rule{Name: "shut", Limit: shut.Limit, Key: c.key})
			b.enter(&core.Request{HTTP: r})
			if text := strings.Join(b.lines, "\n"); strings.Contains(text, secret) {
				t.Errorf("the log has the secret: %s", text)
			}
			if c.want == "" {
				c.want = `=#f52fbd32b2b3b86f"` // the start of its SHA-256
			}
			b.expect(c.want)
		})
	}
}

func TestLogWarnsOnce(t *testing.T) {
	with := func(header string) *core.Request {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set(header, "198.51.100.7")
		return &core.Request{HTTP: r}
	}
	byUser, planned, broken := hourly, hourly, hourly
	byUser.Key = core.ByUser()
	planned.Plans = map[string]core.Limit{"pro": core.Unlimited()}
	broken.LimitFor = func(*core.Request) core.Limit { return core.FixedWindow(-1, time.Hour) }
	proxied := core.Config{TrustedProxies: []string{"192.0.2.1"}}
	loose, routed, chain := hourly, hourly, with("Accept")
	loose.Limit, routed.Routes = core.FixedWindow(1000, time.Hour), []string{"/login"}
	chain.HTTP.Header.Set("X-Forwarded-For", "203.0.113.7, 198.51.100.1")

	for name, c := range map[string]struct {
		config         core.Config
		rule           core.Rule
		first, request *core.Request
		want           string // or "" for no warning
	}{
		"untrusted peer":         {rule: hourly, request: with("X-Forwarded-For"), want: `Config.TrustedProxies" header=X-Forwarded-For peer=192.0.2.1$`},
		"trusted peer":           {config: proxied, rule: hourly, request: with("X-Forwarded-For")},
		"another header":         {config: proxied, rule: hourly, request: with("X-Real-IP"), want: `Config.ClientIPHeader.* header=X-Real-Ip$`},
		"a silent proxy":         {config: proxied, rule: hourly, request: with("Accept"), want: `names no client.*proxy_set_header.* peer=192.0.2.1$`},
		"a health check":         {config: proxied, rule: loose, first: with("X-Forwarded-For"), request: with("Accept")},
		"a CDN":                  {config: proxied, rule: loose, request: chain, want: `Config.ProxyHops.* client=198.51.100.1$`},
		"a CDN that is refused":  {config: proxied, rule: hourly, request: chain, want: `Config.ProxyHops`},
		"a CDN that is counted":  {config: core.Config{ProxyHops: 2}, rule: hourly, request: chain},
		"a client that prepends": {config: proxied, rule: hourly, first: with("X-Forwarded-For"), request: chain},
		"too many hops":          {config: core.Config{ProxyHops: 3}, rule: hourly, request: chain, want: `fewer proxies than Config.ProxyHops`},
		"no route":               {rule: routed, request: client, want: `rules with Routes never apply.* rule=hourly$`},
		"a route once":           {rule: routed, first: with("Accept"), request: client},
		"no client":              {rule: byUser, request: &core.Request{}, want: `neither its key nor an IP.* rule=hourly key=user$`},
		"key never found":        {rule: byUser, request: client, want: `set Config.User.* rule=hourly key=user$`},
		"key seen once":          {rule: byUser, first: &core.Request{User: "ada"}, request: client},
		"unknown plan":           {rule: planned, request: &core.Request{IP: client.IP, Plan: strings.Repeat("p", 999)}, want: `Plans.* rule=hourly plan=p{128}$`},
		"no plan":                {rule: planned, request: client},
		"an invalid answer":      {rule: broken, request: client, want: `LimitFor.* rule=hourly error="the count is -1`},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newLogbook(t, c.config, c.rule)
				if c.first != nil {
					b.enter(c.first)
				}
				for range 3 { // neither time nor a reload brings the warning back
					b.admitted(c.request, 150, 200)
					time.Sleep(day)
					b.must(b.Update(core.Policy{Rules: []core.Rule{c.rule}}))
				}
				for _, line := range b.take() {
					if !strings.HasPrefix(line, "level=INFO") {
						b.lines = append(b.lines, line)
					}
				}
				if c.want == "" {
					b.expect()
				} else {
					b.expect("^level=WARN .*" + c.want)
				}
			})
		})
	}
}

// A slowHandler is an adapter whose handler outlasts any timeout.
type slowHandler struct{}

func (slowHandler) Route(*http.Request) (string, bool)                 { return "/slow", true }
func (slowHandler) Param(*http.Request, string) (string, bool)         { return "", true }
func (slowHandler) Base(w http.ResponseWriter) http.ResponseWriter     { return w }
func (slowHandler) Value(any) any                                      { return nil }
func (slowHandler) Next(http.ResponseWriter, *http.Request, func(int)) { time.Sleep(2 * time.Second) }

func TestLogOfAPanicInATimeoutsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newLogbook(t, core.Config{OnRefuse: func(http.ResponseWriter, *http.Request, core.Pass) { panic("oops") }},
			core.Rule{Name: "slow", Limit: core.Unlimited(), Timeout: time.Second})
		for range 3 {
			_ = b.Serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/slow", nil), slowHandler{})
		}
		b.expect(`timed out" rule=slow .*ip=192.0.2.1 route=/slow`, `^level=ERROR .*panic=oops stack=.*log_test.go`)
	})
}

func TestLogOfAnOutage(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	shared := redisstore.New(server.Client(t), redisstore.Config{Timeout: 5 * time.Second})
	defer shared.Close()
	b := newLogbook(t, core.Config{Store: shared}, core.Rule{Name: "api", Limit: core.FixedWindow(1e9, time.Hour)})
	b.enter(client)
	server.Kill()
	b.admitted(client, 100, 200)
	b.expect(`^level=ERROR msg="sluice: the store is failing.* error=.`)
	server.Restart()
	for deadline := time.Now().Add(time.Minute); shared.Stats().Degraded && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	b.admitted(client, 100, 200)
	b.expect(`^level=WARN msg="sluice: the store has lost data`, `^level=INFO msg="sluice: the store is back"$`)
}

// A flappingStore fails every other batch.
type flappingStore struct{ calls int }

func (s *flappingStore) Apply(_ context.Context, _ []store.Op, results []strategy.Decision) error {
	if s.calls++; s.calls%2 == 1 {
		return errors.New("down")
	}
	results[0].Verdict = strategy.Allowed
	return nil
}

func TestLogOfAStoreThatComesAndGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newLogbook(t, core.Config{Store: new(flappingStore)}, core.Rule{Name: "api", Limit: hourly.Limit, OnStoreError: core.FailOpen})
		b.admitted(client, 1000, 200)
		equal(t, "lines at first", len(b.take()), 2)
		for range 10 {
			time.Sleep(3 * time.Second)
			b.admitted(client, 100, 200)
		}
		equal(t, "lines as it goes on", len(b.take()), 8)
		time.Sleep(time.Minute)
		b.admitted(client, 1000, 200)
		b.expect("is failing", "is back")
	})
}

// The first requests show nothing of a proxy that comes later.
func TestLateProxyIsLoggedWithARefusal(t *testing.T) {
	b := newLogbook(t, core.Config{}, core.Rule{Name: "api", Limit: core.FixedWindow(2000, time.Hour)})
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	for range 2000 {
		b.answer(r, 1)
	}
	b.expect()
	r.Header.Set("X-Forwarded-For", "203.0.113.7")
	b.answer(r, 1)
	b.expect(`sluice: refused`, `ignoring a forwarding header.*TrustedProxies.*peer=192.0.2.1`)
}

func TestRewrittenPeerIsLogged(t *testing.T) {
	b := newLogbook(t, core.Config{TrustedProxies: []string{"private"}}, hourly)
	for _, claimed := range []string{"203.0.113.7", "203.0.113.8"} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = claimed // as Chi's RealIP leaves it
		r.Header.Set("X-Forwarded-For", claimed)
		b.answer(r, 1)
	}
	b.expect(`address has been rewritten.*RealIP.*peer=203.0.113.7$`)
}
