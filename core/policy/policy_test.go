package policy

import (
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/logtest"
)

// read is Read for a file named limits.yaml that holds text.
const (
	day  = 24 * time.Hour
	week = 7 * day
)

func read(text string) (*Document, error) {
	d := parse(&reader{path: "limits.yaml", config: &Config{}, standIns: true}, []byte(text))
	return &d.Document, d.err()
}

func mustRead(t *testing.T, text string) *Document {
	t.Helper()
	doc, err := read(text)
	check(t, err)
	return doc
}

// oneRule returns a file whose rule "a" has the fields, from line 3 on.
func oneRule(fields ...string) string {
	return "rules:\n  - name: a\n    " + strings.Join(fields, "\n    ") + "\n"
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is: %v\nwant one with: %s", err, want)
	}
}

func everything(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/everything.yaml")
	check(t, err)
	return string(data)
}

// functions has all that testdata/everything.yaml names.
func functions() Config {
	return Config{
		Costs:      map[string]func(*core.Request) int64{"tokens": func(*core.Request) int64 { return 7 }},
		Conditions: map[string]func(*core.Request) bool{"paid": func(r *core.Request) bool { return r.Plan != "" }},
		Keys:       map[string]core.Key{"tenant": core.KeyFunc(func(r *core.Request) string { return r.Plan })},
		Limits:     map[string]func(*core.Request) core.Limit{"contract": func(*core.Request) core.Limit { return core.Concurrency(9) }},
		Refusals: map[string]func(http.ResponseWriter, *http.Request, core.Pass){
			"page": func(w http.ResponseWriter, _ *http.Request, _ core.Pass) { w.WriteHeader(http.StatusTeapot) },
		},
	}
}

// A fixture is an open file in a folder of its own, and its log.
type fixture struct {
	*File
	t   *testing.T
	log *logtest.Buffer
}

func open(t *testing.T, text string, config Config) *fixture {
	t.Helper()
	return openPath(t, save(t, text), config)
}

func openPath(t *testing.T, path string, config Config) *fixture {
	t.Helper()
	log := new(logtest.Buffer)
	config.Limiter.Logger = slog.New(slog.NewTextHandler(log, nil))
	file, err := Open(path, config)
	check(t, err)
	return &fixture{file, t, log}
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "limits.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (f *fixture) write(text string) {
	f.t.Helper()
	check(f.t, os.WriteFile(f.path, []byte(text), 0o600))
}

// expectAllowed sends tries requests from one client.
func (f *fixture) expectAllowed(want, tries int) {
	f.t.Helper()
	allowed := 0
	for range tries {
		pass, err := f.Gate().Enter(f.t.Context(), &core.Request{IP: netip.MustParseAddr("203.0.113.9")})
		check(f.t, err)
		if pass.Done(http.StatusOK); pass.Allowed {
			allowed++
		}
	}
	if allowed != want {
		f.t.Errorf("%d of %d were allowed, want %d", allowed, tries, want)
	}
}

// expectRules compares the rules in force with a text such as "a=1 b=2".
func (f *fixture) expectRules(want string) {
	f.t.Helper()
	var got []string
	for _, rule := range f.Gate().Rules() {
		got = append(got, rule.Name+"="+strings.Fields(rule.Limit.String())[0])
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("the rules in force are %v, want %s", got, want)
	}
}

func (f *fixture) expectReloads(succeeded, failed uint64) {
	f.t.Helper()
	if s, e := f.Reloads(); s != succeeded || e != failed {
		f.t.Errorf("%d reloads succeeded and %d failed, want %d and %d", s, e, succeeded, failed)
	}
}

func (f *fixture) expectLogged(times int, text string) {
	f.t.Helper()
	if got := strings.Count(f.log.String(), text); got != times {
		f.t.Errorf("%q is logged %d times, want %d:\n%s", text, got, times, f.log)
	}
}
