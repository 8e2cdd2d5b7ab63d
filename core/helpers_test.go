package core_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/stores"
)

const day = 24 * time.Hour

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

var client = &core.Request{IP: netip.MustParseAddr("192.0.2.9")}

// A door is a gate in a test.
type door struct {
	*core.Gate
	t *testing.T
}

func newDoor(t *testing.T, config core.Config, rules ...core.Rule) door {
	t.Helper()
	limiter, err := core.New(config)
	if err != nil {
		t.Fatal(err)
	}
	gate, err := limiter.Gate(rules...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, rule := range limiter.Stats().Rules {
			if rule.Slots != 0 || rule.Waiting != 0 {
				t.Errorf("rule %q is left with %d slots and %d waiting", rule.Rule.Name, rule.Slots, rule.Waiting)
			}
		}
	})
	return door{gate, t}
}

// onEachStore runs test with a gate of the rules, in memory and on Redis.
func onEachStore(t *testing.T, test func(*testing.T, door), rules ...core.Rule) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		test(t, newDoor(t, core.Config{Store: open()}, rules...))
	})
}

func (d door) enter(r *core.Request) core.Pass {
	d.t.Helper()
	pass, err := d.Enter(context.Background(), r)
	if err != nil {
		d.t.Error(err)
	}
	return pass
}

// allows expects r to be allowed with so much remaining.
func (d door) allows(r *core.Request, remaining int64) core.Pass {
	d.t.Helper()
	pass := d.enter(r)
	if !pass.Allowed || pass.Remaining != remaining {
		d.t.Errorf("got %+v, want it allowed with %d remaining", pass, remaining)
	}
	return pass
}

func (d door) refuses(r *core.Request, reason core.Reason, retryAfter time.Duration) core.Pass {
	d.t.Helper()
	pass := d.enter(r)
	if pass.Allowed || pass.Reason != reason || pass.RetryAfter != retryAfter {
		d.t.Errorf("got %+v, want it refused for %q, to retry after %v", pass, reason, retryAfter)
	}
	return pass
}

// admitted returns how many of n requests are allowed, each finished with status.
func (d door) admitted(r *core.Request, n, status int) (allowed int) {
	for range n {
		pass := d.enter(r)
		if pass.Done(status); pass.Allowed {
			allowed++
		}
	}
	return allowed
}

// answer serves a request through the gate so many times, each inside the last.
func (d door) answer(r *http.Request, depth int) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	var handle func(http.ResponseWriter, *http.Request) int
	handle = func(w http.ResponseWriter, r *http.Request) int {
		if depth--; depth < 0 {
			w.WriteHeader(http.StatusNoContent)
		} else if refused := d.Serve(w, r, plainAdapter{handle}); refused != nil {
			refused.ServeHTTP(w, r)
		}
		return 0
	}
	handle(w, r)
	return w
}

func (d door) peek(rule string, r *core.Request) core.Usage {
	d.t.Helper()
	usage, err := d.Limiter().Peek(context.Background(), rule, r)
	d.must(err)
	return usage
}

func (d door) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Error(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func costOf(n int64) func(*core.Request) int64 { return func(*core.Request) int64 { return n } }
