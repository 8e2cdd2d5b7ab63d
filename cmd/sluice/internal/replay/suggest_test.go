package replay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/bulk"
)

// mixed is the requests of clients at many rates, of which the first floods.
func mixed(random *rand.Rand, span time.Duration) string {
	type request struct {
		at     time.Duration
		client int
	}
	var all []request
	for client := range 30 {
		n := 1 + random.IntN(1+random.IntN(25))
		if client == 0 {
			n = 400
		}
		for range n {
			all = append(all, request{time.Duration(random.IntN(1000)) * (span / 1000), client})
		}
	}
	slices.SortFunc(all, func(a, b request) int { return cmp.Compare(a.at, b.at) })
	var rows []string
	for _, r := range all {
		rows = append(rows, fmt.Sprintf("%v 192.0.2.%d GET / %d", r.at, r.client, []int{200, 401, 401}[random.IntN(3)]))
	}
	return logOf(rows...)
}

// Each candidate is pasted into its rule, and the whole log is replayed again.
func TestCandidatesSayWhatTheirLimitsDo(t *testing.T) {
	cases := []struct{ kept, replaced string }{
		{"", "limit: 5/1m"},
		{"", "limit: 8/67.5s"},
		{"", "limit: 1/1.1250s"},
		{"refund: [2xx]\nban: 10m\nban_max: 1h", "limit: 5/1m"},
		{"refund: [2xx]\nban: 5s", "limit: 5/1m"},
		{"ban: 5s", "limit: 5/1m"},
		{"ban: 1m\nban_max: 4m", "limit: 5/1m"},
		{"wait: 20s", "limit: 5/1m"},
		{"strategy: fixed-window\nreset_on: [2xx]", "limit: 5/1m"},
		{"strategy: token-bucket\nrefund: [2xx]", "limit: 5/1m"},
		{"strategy: token-bucket", "limit: 9/1m\nburst: 2"},
		{"strategy: leaky-bucket\ntimeout: 30s", "limit: 9/1m"},
		{"strategy: calendar\nzone: Asia/Kolkata", "limit: 5/minute"},
		{"plans: {pro: 9/1m}", "limit: 5/1m"},
		{"", "strategy: token-bucket\nlimit: 9/1m\nwarm_up: 1m"},
		{"", "strategy: cooldown\nlimit: 20s"},
	}
	for i := 0; i < len(cases); i += bulk.Size(1, 4) {
		c := cases[i]
		log := mixed(rand.New(rand.NewPCG(5, 6)), 5*time.Minute)
		with := func(fields string) *Figures {
			rule := strings.ReplaceAll("name: a\n"+c.kept+"\n"+fields, "\n", "\n    ")
			return replay(t, "rules:\n  - "+rule, log, Config{}).Rules[0].Figures
		}
		f := with(c.replaced)
		suggested := slices.IndexFunc(f.Candidates, func(c Candidate) bool { return c.Suggested })
		if len(f.Candidates) < 3 || suggested < 0 || f.Candidates[suggested].Suggestion != *f.Suggested ||
			!slices.ContainsFunc(f.Candidates, func(c Candidate) bool { return c.Current }) {
			t.Fatalf("%v: got %+v", c, f.Candidates)
		}
		for _, candidate := range f.Candidates {
			fields := candidate.YAML
			if candidate.Current {
				fields = c.replaced
			}
			if got := with(fields); got.Refused != candidate.Refused || got.ClientsRefused != candidate.ClientsRefused {
				t.Errorf("%v: %+v refuses %d requests of %d clients", c, candidate, got.Refused, got.ClientsRefused)
			}
		}
	}
}

// A plan inherits its rule's strategy, so another one would break or change it.
func TestAnotherStrategyLeavesPlansTheirs(t *testing.T) {
	log := mixed(rand.New(rand.NewPCG(5, 6)), 5*time.Minute)
	for fields, want := range map[string]string{
		"strategy: cooldown, limit: 20s, plans: {pro: 1s}":                      "strategy: sliding-window # in each plan that names no strategy, add strategy: cooldown",
		"strategy: token-bucket, limit: 9/1m, warm_up: 1m, plans: {pro: 99/1m}": "or burst # in each plan that names no strategy, add strategy: token-bucket",
		"strategy: cooldown, limit: 20s, plans: {pro: unlimited}":               "strategy: sliding-window",
		"limit: 5/1m, plans: {pro: 9/1m}":                                       "/1m",
	} {
		if got := replay(t, "rules: [{name: a, "+fields+"}]", log, Config{}).Rules[0].Suggested.YAML; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q", fields, got)
		}
	}
}

func TestOutliers(t *testing.T) {
	for _, c := range []struct {
		name                string
		clients             int
		requests            func(client int) int
		outliers, suggested int64
	}{
		{"one client", 1, func(int) int { return 50 }, 0, 60},
		{"all alike", 40, func(i int) int { return 1 + i%4 }, 0, 5},
		{"a guesser among few", 3, func(i int) int { return []int{60, 2, 1}[i] }, 1, 3},
		{"a fifth are guessers", 50, func(i int) int { return []int{40 + i, 1, 1, 2, 3}[i%5] }, 10, 4},
		{"a tail with no gap", 1000, func(i int) int { return max(30-i, 1) }, 20, 10},
	} {
		f := replay(t, `rules: [{name: a, limit: 2/1m}]`, crowd(c.clients, c.requests), Config{}).Rules[0]
		if f.OutlierCount != c.outliers || len(f.Outliers) != int(min(c.outliers, 10)) || f.Suggested.Count != c.suggested {
			t.Errorf("%s: got %d outliers, %v, and %v", c.name, f.OutlierCount, f.Outliers, f.Suggested)
		}
	}
}

func TestALongHistoryGoesToAFile(t *testing.T) {
	log := crowd(100, func(i int) int { return []int{30_000, 1}[min(i, 1)] })
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	f := replay(t, `rules: [{name: a, limit: 10/1m}]`, log, Config{}).Rules[0]
	left, _ := filepath.Glob(filepath.Join(folder, "*"))
	if i := slices.IndexFunc(f.Candidates, func(c Candidate) bool { return c.Suggested }); i < 0 || f.Candidates[i].Refused != 30_000-2 || len(left) > 0 {
		t.Errorf("got %+v, and the files %q", f.Candidates, left)
	}

	t.Setenv("TMPDIR", filepath.Join(folder, "absent"))
	f = replay(t, `rules: [{name: a, limit: 10/1m}]`, log, Config{}).Rules[0]
	if f.Refused != 30_000-10 || f.Suggested.Count != 2 || len(f.Candidates) > 0 || !strings.Contains(fmt.Sprint(f.Notes), "TMPDIR") {
		t.Errorf("with no folder, got %+v and %q", f.Figures, f.Notes)
	}
}

func TestMetersKeepToTheirBudget(t *testing.T) {
	rule := core.Rule{Limit: core.SlidingWindow(5, time.Hour)}
	d, random := newDemand(&rule, nil, minSweep), rand.New(rand.NewPCG(7, 8))
	for range 2000 {
		n := &need{client: random.Uint64()}
		for range 100 {
			u := use{demand: d, client: n.client, now: noon.UnixMicro() + d.uses}
			if sampled(n.client, int(d.halvings.Load())) {
				u.need = n
			}
			if u.measure(); d.bytes > d.maxBytes {
				t.Fatalf("the meters take %d bytes", d.bytes)
			}
		}
	}
	if got := d.halvings.Load(); got == 0 || got > 4 {
		t.Errorf("the sample was halved %d times", got)
	}
}
