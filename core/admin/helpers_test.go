package admin

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

var (
	perUser = core.Rule{Name: "api", Limit: core.SlidingWindow(3, time.Hour), Key: core.ByUser()}
	ada     = &core.Request{IP: netip.MustParseAddr("192.0.2.9"), User: "ada"}
)

const adaQuery = `{"rule": "api", "key": {"user": "ada"}}`

// A replica is a gate, with a handler on its limiter.
type replica struct {
	*Handler
	t    testing.TB
	gate *core.Gate
	log  *strings.Builder
}

func start(t testing.TB, config core.Config, rules ...core.Rule) replica {
	t.Helper()
	r := replica{t: t, log: new(strings.Builder)}
	config.Logger = slog.New(slog.NewTextHandler(r.log, nil))
	limiter, err := core.New(config)
	if err == nil {
		r.Handler, err = New(limiter, Config{Authorize: BasicAuth("kim", "secret"), TrustedOrigins: []string{"http://ops.example"}})
	}
	if err == nil {
		r.gate, err = limiter.Gate(rules...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// send returns how many of n requests the gate allows.
func (r replica) send(req *core.Request, n int) (allowed int) {
	for range n {
		pass, _ := r.gate.Enter(context.Background(), req)
		if pass.Done(200); pass.Allowed {
			allowed++
		}
	}
	return allowed
}

// call makes an operator's request, with pairs of a header's name and value.
func (r replica) call(method, path, body string, headers ...string) *httptest.ResponseRecorder {
	req, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	req.SetBasicAuth("kim", "secret")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	r.ServeHTTP(w, req)
	return w
}

func decode[T any](t testing.TB, w *httptest.ResponseRecorder) (answer T) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || w.Code != http.StatusOK {
		t.Fatalf("status %d, %v: %s", w.Code, err, w.Body)
	}
	return answer
}

func (r replica) post(action, body string) keyState {
	r.t.Helper()
	return decode[keyState](r.t, r.call(http.MethodPost, "/admin/api/"+action, body))
}

func (r replica) get() state {
	r.t.Helper()
	return decode[state](r.t, r.call(http.MethodGet, "/admin/api/state", ""))
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("no %s in %s", want, text)
	}
}
